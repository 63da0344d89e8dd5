/*
$comment
 */
#ifndef ${NAME}_H
#define ${NAME}_H

#define ${NAME}_READINGS $readings
#define ${NAME}_INPUTS $inputs

static const $real ${name}_offset[$readings] = $offset;
static const $real ${name}_correction[$inputs][$readings] = $correction;
$tables
/* `input` may be the same array as `reading`. */
static inline void ${name}_correct(const $real *reading, ${parameter}$real *input)
{
    $real rest[$readings], found[$inputs];
    int i, j;
    for (j = 0; j < $readings; j++) rest[j] = reading[j] - ${name}_offset[j];
    for (i = 0; i < $inputs; i++) {
        found[i] = 0;
        for (j = 0; j < $readings; j++) found[i] += ${name}_correction[i][j] * rest[j];
    }
$refine    for (i = 0; i < $inputs; i++) input[i] = found[i];
}

#endif
