/* The operations of reductions, on packed data. Each does `into = from op into`. */

typedef struct {
    Kind kind;
    MPI_User_function *function;
    bool commutes;
} Operation;

#define EACH(type, expression)                                  \
    for (size_t i = 0; i < bytes / sizeof(type); i++) {         \
        type a = ((const type *)from)[i], b = ((type *)into)[i]; \
        ((type *)into)[i] = (type)(expression);                 \
    }
#define WHEN(handle, type, expression) \
    if (op == handle) {                \
        EACH(type, expression)         \
        return true;                   \
    }
#define ARITHMETIC(type) WHEN(MPI_SUM, type, a + b) WHEN(MPI_PROD, type, a * b)
#define ORDER(type) WHEN(MPI_MIN, type, MIN(a, b)) WHEN(MPI_MAX, type, MAX(a, b))
#define LOGIC(type) \
    WHEN(MPI_LAND, type, a && b) WHEN(MPI_LOR, type, a || b) WHEN(MPI_LXOR, type, !a != !b)
/* Unsigned types wrap, to the same bits as signed ones would. Order alone depends on the sign. */
#define INTEGERS(bits)                                                                         \
    case I##bits:                                                                              \
        ORDER(int##bits##_t)                                                                   \
    case U##bits:                                                                              \
        ORDER(uint##bits##_t) LOGIC(uint##bits##_t) WHEN(MPI_SUM, uint##bits##_t, a + b)       \
        WHEN(MPI_PROD, uint##bits##_t, 1u * a * b) WHEN(MPI_BAND, uint##bits##_t, a & b)       \
        WHEN(MPI_BOR, uint##bits##_t, a | b) WHEN(MPI_BXOR, uint##bits##_t, a ^ b)             \
        return false;
/* A NaN wins and -0 is below 0, as in the host's reductions, so that a result does not depend on its size. */
#define FLOATS(number, type)                                                  \
    case number:                                                              \
        ARITHMETIC(type) LOGIC(type)                                          \
        WHEN(MPI_MIN, type, (a == b ? __builtin_signbit(a) : a < b || a != a) ? a : b) \
        WHEN(MPI_MAX, type, (a == b ? __builtin_signbit(b) : a > b || a != a) ? a : b) \
        return false;
#define COMPLEXES(number, type) \
    case number:                \
        ARITHMETIC(type)        \
        return false;
#define PAIRS(number, value_type, position_type)                                          \
    case number: {                                                                        \
        struct __attribute__((packed)) {                                                  \
            value_type value;                                                             \
            position_type position;                                                       \
        } *a = (void *)from, *b = into;                                                   \
        if (op != MPI_MINLOC && op != MPI_MAXLOC) return false;                           \
        for (size_t i = 0; i < bytes / sizeof *a; i++, a++, b++) {                        \
            bool wins = op == MPI_MINLOC ? a->value < b->value : a->value > b->value;     \
            if (wins || (a->value == b->value && a->position < b->position)) *b = *a;     \
        }                                                                                 \
        return true;                                                                      \
    }

/* Gives false if the operation is not defined for such numbers. */
static bool apply_predefined(MPI_Op op, Number number, const void *from, void *into, size_t bytes) {
    switch (number) {
        INTEGERS(8)
        INTEGERS(16)
        INTEGERS(32)
        INTEGERS(64)
        FLOATS(F32, float)
        FLOATS(F64, double)
        FLOATS(F128, long double)
        COMPLEXES(C32, float complex)
        COMPLEXES(C64, double complex)
        COMPLEXES(C128, long double complex)
        PAIRS(I16_AT, short, int)
        PAIRS(I32_AT, int, int)
        PAIRS(F32_AT, float, int)
        PAIRS(F64_AT, double, int)
        PAIRS(F128_AT, long double, int)
        PAIRS(F32_AT_F32, float, float)
        PAIRS(F64_AT_F64, double, double)
    case OPAQUE:
        return false;
    }
}

/* The name of a predefined operation, and otherwise null. */
static const char *name_of_op(MPI_Op op) {
#define NAME(handle) \
    if (op == handle) return #handle;
    NAME(MPI_SUM) NAME(MPI_PROD) NAME(MPI_MIN) NAME(MPI_MAX) NAME(MPI_MINLOC) NAME(MPI_MAXLOC)
    NAME(MPI_LAND) NAME(MPI_LOR) NAME(MPI_LXOR) NAME(MPI_BAND) NAME(MPI_BOR) NAME(MPI_BXOR)
    NAME(MPI_REPLACE) NAME(MPI_NO_OP)
    return NULL;
}

static int check_op(MPI_Op op, const Type *type) {
    if (is_a(OPERATION, op)) return MPI_SUCCESS;
    REQUIRE(name_of_op(op), MPI_ERR_OP, "the operation is null, freed or not valid");
    const Type *element = type->element;
    REQUIRE(!type->size || (element && apply_predefined(op, element->number, NULL, NULL, 0)),
            MPI_ERR_OP, "%s is not defined for %s", name_of_op(op),
            element ? element->name : "a datatype of mixed types");
    return MPI_SUCCESS;
}

/* Combines packed forms of buffers that are like `shape`. */
static void apply(MPI_Op op, Buffer shape, const void *from, void *into) {
    const Type *type = shape.type;
    size_t bytes = size_of(shape);
    if (!bytes) return;
    if (!is_a(OPERATION, op)) {
        apply_predefined(op, type->element->number, from, into, bytes);
        return;
    }
    /* The program's function takes data as its datatype lays it out. */
    int64_t span = (int64_t)(shape.count - 1) * extent_of(type);
    int64_t first = type->true_lb + MIN(span, 0), end = type->true_ub + MAX(span, 0);
    bool is_packed = is_dense(type, shape.count);
    /* A function may copy whole structs, with the padding after the last. */
    size_t room = (size_t)(end - first + type->alignment + 15) & ~15u;
    char *scratch = is_packed ? NULL : allocate(2 * (uint64_t)room);
    Buffer given = shape, taken = shape;
    given.address = (uintptr_t)(is_packed ? from : scratch) - (uintptr_t)first;
    taken.address = (uintptr_t)(is_packed ? into : scratch + room) - (uintptr_t)first;
    if (!is_packed) {
        unpack(from, bytes, given);
        unpack(into, bytes, taken);
    }
    __typeof__(current) call = current;
    int count = (int)shape.count;
    MPI_Datatype handle = type->handle;
    ((Operation *)op)->function((void *)given.address, (void *)taken.address, &count, &handle);
    current = call;
    if (!is_packed) pack(taken, into);
    free(scratch);
}

int PMPI_Op_create(MPI_User_function *function, int commutes, MPI_Op *op) {
    ENTER();
    NOT_NULL(function);
    *op = duplicate(&(Operation){OPERATION, function, commutes}, sizeof(Operation));
    return MPI_SUCCESS;
}

int PMPI_Op_free(MPI_Op *op) {
    ENTER();
    REQUIRE(is_a(OPERATION, *op), MPI_ERR_OP, "the operation is not one that the program made");
    discard(*op);
    *op = MPI_OP_NULL;
    return MPI_SUCCESS;
}

int PMPI_Op_commutative(MPI_Op op, int *commutes) {
    ENTER();
    REQUIRE(is_a(OPERATION, op) || name_of_op(op), MPI_ERR_OP, "the operation is not valid");
    *commutes = name_of_op(op) || ((Operation *)op)->commutes;
    return MPI_SUCCESS;
}
