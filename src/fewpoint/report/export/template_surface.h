/* The weight of each curve, which is a sum of products of Chebyshev polynomials in the conditions. */
static inline ${name}_status ${name}_weigh(const $real *conditions, $real *weights)
{
    /* For each condition: its ends, and 1 if it has no values between them. */
    static const $real limits[] = {
$limits
    };
    static const unsigned char orders[] = {
$orders
    };
    static const $real mix[] = {
$mix
    };
    $real u[$conditions];
    int axis, curve, term;
    for (axis = 0; axis < $conditions; axis++) {
        const $real *own = limits + 3 * axis;
        if (!${name}_place(conditions[axis], own[0], own[1], own[2] > 0, &u[axis]))
            return ${NAME}_OUT_OF_RANGE;
    }
    for (curve = 0; curve < $curves; curve++)
        weights[curve] = 0;
    for (term = 0; term < $products; term++) {
        $real product = ${name}_times(1, u, orders + term * $conditions, $conditions);
        for (curve = 0; curve < $curves; curve++)
            weights[curve] += product * mix[term * $curves + curve];
    }
    return ${NAME}_OK;
}

static inline ${name}_status ${name}_sum(const $real *weights, $real input, $real *reading)
{
    static const $real edges[] = {
$edges
    };
    static const $real coefficients[] = {
$coefficients
    };
    $real value = 0, sum = 0;
    int curve;
    for (curve = $curves - 1; curve >= 0; curve--) {
        const $real *own = coefficients + curve * $pieces * $terms;
        if (${name}_evaluate(edges, own, $pieces, $terms, input, &value) != ${NAME}_OK)
            return ${NAME}_OUT_OF_RANGE;
        sum += weights[curve] * value;
    }
    *reading = sum;
    return ${NAME}_OK;
}

static inline ${name}_status ${name}_surface_at(
    $real input, $parameters, $real *reading)
{
    $real conditions[$conditions], weights[$curves];
$gather
    if (${name}_weigh(conditions, weights) != ${NAME}_OK)
        return ${NAME}_OUT_OF_RANGE;
    return ${name}_sum(weights, input, reading);
}

static inline ${name}_status ${name}_surface_back(
    $real reading, $parameters, $real *input)
{
    /* For each: its input; the error there; how near a reading must be to have come from there;
     * and the change since the last stop up to which the curve may be level or turn. */
    static const $real stops[] = {
$stops
    };
    $real conditions[$conditions], weights[$curves];
    $real before = 0, after = 0, way = 0, low = 0, high = 0;
    int stop, step, last = 0, outside = 0, past = 0;
$gather
    if (${name}_weigh(conditions, weights) != ${NAME}_OK)
        return ${NAME}_OUT_OF_RANGE;
    (void)${name}_sum(weights, stops[0], &after);
    for (stop = 1; stop < $stop_count; stop++) {
        const $real *left = stops + 4 * (stop - 1), *right = stops + 4 * stop;
        $real sign;
        before = after;
        (void)${name}_sum(weights, right[0], &after);
        if (!((reading >= before - left[2] || reading >= after - right[2])
              && (reading <= before + left[2] || reading <= after + right[2])))
            continue;
        sign = ($real)(after > before ? 1 : -1);
        if (sign * (after - before) <= right[3] || (last && (last < stop - 1 || sign * way < 0)))
            return ${NAME}_AMBIGUOUS;
        if (!last) {
            low = left[0];
            outside = sign * (before - reading) > left[1];
        }
        high = right[0];
        past = sign * (reading - after) > right[1];
        way = sign;
        last = stop;
    }
    if (!last || outside || past)
        return ${NAME}_OUT_OF_RANGE;
    for (step = 0; step < $halvings; step++) {
        $real middle = low + (high - low) / 2;
        (void)${name}_sum(weights, middle, &after);
        if (way * (after - reading) < 0)
            low = middle;
        else
            high = middle;
    }
    *input = low + (high - low) / 2;
    return ${NAME}_OK;
}

