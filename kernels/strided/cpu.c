// Threads take tiles of a plane. An operand whose tile is not dense is gathered first, so that each
// formula needs only one flat loop.
#include "cpu_math.h"
#include "formulas.h"
#include "kernels/common/cpu/panel.h"

enum { TILE = 2048, SQUARE_SIDE = 128, TILE_ROOM = SQUARE_SIDE * SQUARE_SIDE + LANES };

typedef struct {
    int64_t plane, row, column, rows, columns;
} Tile;

static real *start_of(const StridedMapArgs *a, const Strided *operand, Tile tile) {
    return (real *)operand->data + plane_offset(a, operand, tile.plane) +
           tile.row * operand->step[1] + tile.column * operand->step[0];
}

static bool is_dense(const Strided *operand, Tile tile) {
    return operand->step[0] == 1 && (tile.rows == 1 || operand->step[1] == tile.columns);
}

static void fill_row(real *row, real value, int64_t count) {
#pragma omp simd
    for (int64_t i = 0; i < count; i++) row[i] = value;
}

static void copy_tile(const StridedMapArgs *a, const Strided *operand, Tile tile, Panel to) {
    const real *from = start_of(a, operand, tile);
    if (operand->step[0] > 1 && tile.columns % LANES == 0) {
        pack(to, (Factor){from, operand->step[1], operand->step[0]}, tile.rows, tile.columns);
        return;
    }
    for (int64_t row = 0; row < tile.rows; row++, from += operand->step[1]) {
        if (operand->step[0] == 1)
            put_row(line(to, row), from, tile.columns, false);
        else if (operand->step[0] == 0)
            fill_row(line(to, row), *from, tile.columns);
        else
            for (int64_t i = 0; i < tile.columns; i++)
                line(to, row)[i] = from[i * operand->step[0]];
    }
}

// The operand's tile as a dense matrix: where it lies, or else in `space`.
static const real *gather(const StridedMapArgs *a, const Strided *operand, Tile tile, real *space) {
    if (!operand->data) return space;
    if (is_dense(operand, tile)) return start_of(a, operand, tile);
    copy_tile(a, operand, tile, (Panel){space, tile.columns});
    return space;
}

static void scatter(const StridedMapArgs *a, Tile tile, const real *from) {
    for (int64_t row = 0; row < tile.rows; row++, from += tile.columns) {
        real *to = start_of(a, &a->y, tile) + row * a->y.step[1];
        if (a->y.step[0] == 1)
            put_row(to, from, tile.columns, a->add);
        else
            for (int64_t i = 0; i < tile.columns; i++) put(to + i * a->y.step[0], from[i], a->add);
    }
}

static inline __attribute__((always_inline)) void
apply(Formula formula, Term term, real factor, const real *const *x, real *y, int64_t count) {
    const real *a = x[0], *b = x[1], *c = x[2];
#pragma omp simd simdlen(LANES)
    for (int64_t i = 0; i < count; i++) y[i] = factor * term_of(formula, term, a[i], b[i], c[i]);
}

// Unrolling this loop gives each term of each formula a vectorised loop of its own.
static void apply_formula(const StridedMapArgs *a, const real *const *x, real *y, int64_t count) {
#pragma GCC unroll 32
    for (int each = 0; each < FORMULAS; each++) {
        if (each != (int)a->formula) continue;
        if (a->term == VALUE) apply(each, VALUE, (real)a->factor, x, y, count);
        if (a->term == GRADIENT_A) apply(each, GRADIENT_A, (real)a->factor, x, y, count);
        if (a->term == GRADIENT_B) apply(each, GRADIENT_B, (real)a->factor, x, y, count);
    }
}

// Rows that are whole pages apart share one set of the cache, which would lose each line before a
// transpose had filled it.
static bool rows_collide(const StridedMapArgs *a) {
    return transposes(a) && a->y.step[1] * (int64_t)sizeof(real) % 4096 == 0;
}

// A permuting copy needs no formula.
static void map_tile(const StridedMapArgs *a, Tile tile, real *space) {
    bool copies = a->formula == MAP_SCALE && a->term == VALUE && a->factor == 1 && a->x[0].data;
    bool in_place =
        !a->add && (is_dense(&a->y, tile) || (copies && a->y.step[0] == 1 && !rows_collide(a)));
    Panel y = in_place ? (Panel){start_of(a, &a->y, tile), a->y.step[1]}
                       : (Panel){space + OPERANDS * TILE_ROOM, tile.columns};
    if (copies) {
        copy_tile(a, &a->x[0], tile, y);
    } else {
        const real *x[OPERANDS];
        for (int i = 0; i < OPERANDS; i++) x[i] = gather(a, &a->x[i], tile, space + i * TILE_ROOM);
        apply_formula(a, x, y.data, tile.rows * tile.columns);
    }
    if (!in_place) scatter(a, tile, y.data);
}

static void map_tiles(const StridedMapArgs *a, fg_queue *queue) {
    int64_t width = a->size[0], height = a->size[1], planes = plane_count(a);
    int64_t columns = smaller(width, transposes(a) ? SQUARE_SIDE : TILE);
    int64_t rows = smaller(height, transposes(a) ? SQUARE_SIDE : TILE / columns);
    int64_t tiles_across = divide_up(width, columns), tiles_down = divide_up(height, rows);
    // Where x[0]'s planes lie between its rows, as heads do, tiles follow its order in memory.
    bool interleaved = planes > 1 && a->x[0].step[2] > 0 && a->x[0].step[2] < a->x[0].step[1];
#pragma omp parallel num_threads(team_for(queue, planes *height *width))
    {
        real *space = thread_workspace(queue);
        for (int i = 0; i < OPERANDS; i++)
            if (!a->x[i].data) zero_row(space + i * TILE_ROOM, rows * columns);
#pragma omp for schedule(static) collapse(2)
        for (int64_t band = 0; band < planes * tiles_down; band++)
            for (int64_t along = 0; along < tiles_across; along++) {
                int64_t plane = interleaved ? band % planes : band / tiles_down;
                int64_t row = (interleaved ? band / planes : band % tiles_down) * rows;
                int64_t column = along * columns;
                Tile tile = {plane, row, column, smaller(rows, height - row),
                             smaller(columns, width - column)};
                map_tile(a, tile, space);
            }
    }
}

static bool is_square(const StridedMapArgs *a) {
    bool square = a->formula == MAP_POWER && a->term != GRADIENT_B && a->x[1].data;
    for (int axis = 0; axis < a->rank; axis++) square &= a->size[axis] == 1 || !a->x[1].step[axis];
    return square && *(const real *)a->x[1].data == 2;
}

// The commonest power is a product, which takes a tenth of the time.
static void strided_map(const StridedMapArgs *given, fg_queue *queue) {
    StridedMapArgs a = *given;
    if (is_square(&a)) {
        a.formula = MAP_MULTIPLY;
        a.x[1] = a.x[0];
        a.factor *= a.term == VALUE ? 1 : 2;
    }
    map_tiles(&a, queue);
}

DEFINE_KERNEL(strided_map, strided_map)
