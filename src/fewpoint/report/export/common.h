${requirement}typedef enum {
    ${NAME}_OK,
    ${NAME}_OUT_OF_RANGE, /* or not a number */
    ${NAME}_AMBIGUOUS,    /* more than one input gives this reading */
    ${NAME}_JUST_BEYOND   /* past an end of the range, but by no more than noise can explain */
} ${name}_status;

/* Each piece is a polynomial, highest power first, in t from -1 to 1 between its edges. */
static inline ${name}_status ${name}_evaluate(
    const $real *edges, const $real *coefficients, int pieces, int terms, $real value, $real *result)
{
    int low = 0, high = pieces, term;
    $real t, sum = 0;
    if (!(value >= edges[0] && value <= edges[pieces]))
        return ${NAME}_OUT_OF_RANGE;
    while (high - low > 1) {
        int middle = (low + high) / 2;
        if (value < edges[middle])
            high = middle;
        else
            low = middle;
    }
    t = ((value - edges[low]) - (edges[high] - value)) / (edges[high] - edges[low]);
    for (term = 0; term < terms; term++)
        sum = sum * t + coefficients[low * terms + term];
    *result = sum;
    return ${NAME}_OK;
}

/* Places a condition between -1 and 1, and says whether it is in range. */
static inline int ${name}_place($real value, $real low, $real high, int two_valued, $real *u)
{
    *u = ((value - low) - (high - value)) / (high - low);
    return value >= low && value <= high && !(two_valued && value > low && value < high);
}

/* The value times a Chebyshev polynomial in each condition. */
static inline $real ${name}_times($real value, const $real *u, const unsigned char *orders, int count)
{
    int axis, order;
    for (axis = 0; axis < count; axis++) {
        $real now = 1, next = u[axis];
        for (order = orders[axis]; order > 0; order--) {
            $real after = 2 * u[axis] * next - now;
            now = next;
            next = after;
        }
        value *= now;
    }
    return value;
}

static inline $real ${name}_apart($real a, $real b)
{
    return a > b ? a - b : b - a;
}

/* The same angle in the turn that begins at `start`. With a period of 0, nothing wraps. */
static inline $real ${name}_turn($real value, $real start, $real period)
{
    $real turns, whole;
    if (!(period > 0 && ${name}_apart(value, start) < 10000 * period))
        return value;
    turns = (value - start) / period;
    whole = ($real)(int)turns;
    value -= (whole > turns ? whole - 1 : whole) * period;
    return value < start || value >= start + period ? start : value;
}

