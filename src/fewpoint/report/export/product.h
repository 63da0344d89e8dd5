/*
$comment
 */
#ifndef ${NAME}_PRODUCT_H
#define ${NAME}_PRODUCT_H

$macros

${common}typedef struct {
    /* The most by which results differ from the unit's calibration; negative where not stated. */
    float reading_error, input_error;
    /* The shares of the range, at each end, where the curve may turn or is level. Readings toward
     * such an end are ambiguous. */
    float low_trim, high_trim;
    $real polynomials[$size];
} ${name}_unit;

/* Makes a unit from bare coefficients, such as a station gives. They state no error. */
static inline void ${name}_set(${name}_unit *unit, const float *coefficients)
{
    /* The mean's polynomials, and then those of each shape. */
    static const $real table[] = {
$table
    };
    long at, shape;
    for (at = 0; at < $size; at++) {
        $real sum = 0;
        for (shape = ${NAME}_COEFFICIENTS; shape > 0; shape--)
            sum += ($real)coefficients[shape - 1] * table[shape * $size + at];
        unit->polynomials[at] = sum + table[at];
    }
    unit->reading_error = unit->input_error = -1;
    unit->low_trim = ${low_trim}f;
    unit->high_trim = ${high_trim}f;
}

static inline unsigned long ${name}_word(const unsigned char *bytes)
{
    return bytes[0] | (unsigned long)bytes[1] << 8 | (unsigned long)bytes[2] << 16
        | (unsigned long)bytes[3] << 24;
}

/* A record is little-endian, whatever this machine is. */
static inline float ${name}_float(const unsigned char *bytes)
{
    union { float number; unsigned char bytes[4]; } both = {1.0f};
    int at, reversed = both.bytes[0] != 0;
    for (at = 0; at < 4; at++)
        both.bytes[at] = bytes[reversed ? 3 - at : at];
    return both.number;
}

/* Returns 1, or leaves the unit as it was and returns 0 if the record is damaged (by its CRC-32),
 * of another version, or of another product. */
static inline int ${name}_load(${name}_unit *unit, const unsigned char *record, unsigned long size)
{
    float coefficients[${NAME}_COEFFICIENTS];
    unsigned long crc = 0xFFFFFFFFul;
    int at, bit;
    if (size < ${NAME}_RECORD_SIZE)
        return 0;
    for (at = 0; at < ${NAME}_RECORD_SIZE - 4; at++)
        for (crc ^= record[at], bit = 0; bit < 8; bit++)
            crc = crc & 1 ? crc >> 1 ^ 0xEDB88320ul : crc >> 1;
    if ((crc ^ 0xFFFFFFFFul) != ${name}_word(record + at)
        || ${name}_word(record) != (${version}ul | (unsigned long)${NAME}_COEFFICIENTS << 16)
        || ${name}_word(record + 4) != ${identity}ul)
        return 0;
    for (at = 0; at < ${NAME}_COEFFICIENTS; at++)
        coefficients[at] = ${name}_float(record + 24 + 4 * at);
    ${name}_set(unit, coefficients);
    unit->reading_error = ${name}_float(record + 8);
    unit->input_error = ${name}_float(record + 12);
    unit->low_trim = ${name}_float(record + 16);
    unit->high_trim = ${name}_float(record + 20);
    return 1;
}

/* A sum of curves, each times a product of Chebyshev polynomials in any conditions. */
static inline ${name}_status ${name}_${kind}_at(
    $real input, const ${name}_unit *unit, $parameters$real *reading)
{
    static const $real edges[] = {
$edges
    };
    static const unsigned char orders[] = {$orders};
    $real u[$conditions + 1] = {0}, sum = 0, value = 0;
    int term;
$gather    for (term = $products - 1; term >= 0; term--) {
        const $real *own = unit->polynomials + term * $pieces * $terms;
        if (${name}_evaluate(edges, own, $pieces, $terms, input, &value) != ${NAME}_OK)
            return ${NAME}_OUT_OF_RANGE;
        sum += ${name}_times(value, u, orders + term * $conditions, $conditions);
    }
    *reading = sum;
    return ${NAME}_OK;
}

static inline ${name}_status ${name}_${kind}_back(
    $real reading, const ${name}_unit *unit, $parameters$real *input)
{
    $real width = ${NAME}_INPUT_MAX - ${NAME}_INPUT_MIN, first = 0, last = 0, value = 0;
    $real low = ${NAME}_INPUT_MIN + ($real)unit->low_trim * width;
    $real high = ${NAME}_INPUT_MAX - ($real)unit->high_trim * width;
    int step;
    if (unit->low_trim >= 1)
        return ${NAME}_AMBIGUOUS;
    if (${name}_${kind}_at(low, unit, $arguments&first) != ${NAME}_OK)
        return ${NAME}_OUT_OF_RANGE;
    (void)${name}_${kind}_at(high, unit, $arguments&last);
    if (first < last ? reading < first : reading > first)
        return unit->low_trim > 0 ? ${NAME}_AMBIGUOUS : ${NAME}_OUT_OF_RANGE;
    if (!(first < last ? reading <= last : reading >= last))
        return unit->high_trim > 0 ? ${NAME}_AMBIGUOUS : ${NAME}_OUT_OF_RANGE;
    for (step = 0; step < $halvings; step++) {
        $real middle = low + (high - low) / 2;
        if (middle <= low || middle >= high)
            break;
        (void)${name}_${kind}_at(middle, unit, $arguments&value);
        if ((value < reading) == (first < last))
            low = middle;
        else
            high = middle;
    }
    *input = low + (high - low) / 2;
    return ${NAME}_OK;
}

${public}#endif
