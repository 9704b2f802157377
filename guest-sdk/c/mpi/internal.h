/* What the parts of the MPI library share.
 *
 * A *rank* is a number in a communicator, and a *peer* is one in the task, which is MPI_COMM_WORLD.
 * Every rank runs the same module, so the address of a constant means the same to all of them. */
#include <complex.h>
#include <limits.h>
#include <mpi.h>
#include <stdarg.h>
#include <wasmpi.h>
#include <wchar.h>

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

/* The imports that only this library needs. */

#define WASMPI_HEAD_BYTES 32

/* What comes before a packet's body. */
typedef struct {
    uint32_t from, len;
    uint8_t head[WASMPI_HEAD_BYTES];
} wasmpi_packet;

WASMPI_IMPORT_(void, comm_among)(const uint32_t *ranks, size_t count, uint64_t context);
WASMPI_IMPORT_(void, comm_post)(uint32_t to, const void *head, const void *body, size_t len);
WASMPI_IMPORT_(uint32_t, comm_next)(uint32_t patient, wasmpi_packet *packet, size_t capacity);
WASMPI_IMPORT_(void, comm_await)(const uint32_t *senders, size_t count, const char *doing,
                                 size_t len);
WASMPI_IMPORT_(void, comm_flush)(uint32_t to);

/* The first field of whatever a handle points to. It is cleared when that is freed. */
typedef enum { COMM = 0x6d706901, GROUP, TYPE, OPERATION, REQUEST, MESSAGE, INFO, HANDLER } Kind;

typedef struct Attribute {
    struct Attribute *next;
    int key;
    void *value;
} Attribute;

/* How a reduction reads a predefined type. */
typedef enum {
    OPAQUE, I8, U8, I16, U16, I32, U32, I64, U64, F32, F64, F128, C32, C64, C128,
    I16_AT, I32_AT, F32_AT, F64_AT, F128_AT, F32_AT_F32, F64_AT_F64
} Number;

/* Some items of a type, one extent after another. */
typedef struct {
    int64_t offset;
    int count;
    struct Type *type;
} Block;

/* The arguments that a type was made with. */
typedef struct {
    int combiner, int_count, address_count, type_count;
    int *ints;
    MPI_Aint *addresses;
    struct Type **types;
} Recipe;

/* A datatype: its blocks, repeated a stride apart. A basic one has none. */
typedef struct Type {
    Kind kind;
    int references;
    MPI_Datatype handle;
    int block_count, repeats;
    Block *blocks;
    int64_t stride, size, basic_count, lb, ub, true_lb, true_ub;
    int alignment;
    /* Whether a bound was set explicitly, and so overrides those of the data around it. */
    bool marks_lb, marks_ub;
    /* Whether one item's data lies in order and without gaps. */
    bool is_run;
    bool is_committed;
    /* The predefined type of all its data, if there is one. */
    struct Type *element;
    Number number;
    Recipe recipe;
    char *name;
    Attribute *attributes;
} Type;

/* A program's data. The address is a number, since from MPI_BOTTOM it is relative to 0. */
typedef struct {
    uintptr_t address;
    size_t count;
    Type *type;
} Buffer;

typedef struct {
    Kind kind;
    int references, size;
    /* This process's rank in it, or MPI_UNDEFINED. */
    int rank;
    /* Whether it is the task's ranks, in their order. */
    bool is_everyone;
    uint32_t peers[];
} Group;

typedef struct {
    int dimensions;
    struct {
        int size;
        bool is_periodic;
    } axes[];
} Grid;

typedef struct {
    Kind kind;
    int references;
    MPI_Comm handle;
    /* This rank's group, the one that it sends to, and both together in an order that all share.
     * Only in an intercommunicator do they differ. */
    Group *local, *remote, *all;
    /* What tells its messages from those of others. Its collectives have the next number. */
    uint32_t context;
    MPI_Errhandler handler;
    Grid *grid;
    Attribute *attributes;
    char name[MPI_MAX_OBJECT_NAME];
} Comm;

typedef enum { RECEIVE, SEND, SYNCHRONOUS_SEND, BUFFERED_SEND } Mode;

/* A send or a receive. */
typedef struct Request {
    Kind kind;
    Mode mode;
    const char *call;
    Comm *comm;
    Buffer buffer;
    uint32_t context;
    int tag;
    /* The other side, or MPI_ANY_SOURCE or MPI_PROC_NULL. */
    int peer;
    bool is_persistent, is_started, is_complete, is_abandoned;
    /* For the copy of a buffered send: the next such copy, and what points to this one. */
    struct Request *next_buffered, **link_to_buffered;

    /* The rest lasts for one transfer. */
    struct Request *next;
    uint64_t order;
    /* Whom it waits for, which for a receive from any source becomes the one that it matched. */
    int awaited;
    /* The data in packed form, which is a copy unless the buffer is dense. */
    char *bytes;
    bool owns_bytes;
    size_t length, moved;
    /* The other side's request, as an address in that side's memory. */
    struct Request *counterpart;
    /* For a receive: who sent its message, how many bytes, and by which call. */
    int matched_peer;
    size_t offered;
    const char *offered_by;
    MPI_Status status;
} Request;

/* The call that the program is in, and the communicator whose handler takes its errors. */
static struct {
    const char *name;
    Comm *comm;
} current;

static Comm world, self;

static void start_library(void);
static int find_comm(MPI_Comm handle, Comm **comm);
static void release_comm(Comm *comm);

static inline void enter(const char *profiling_name) {
    if (!world.kind) start_library();
    current.name = profiling_name + 1;
    current.comm = NULL;
}

/* Each function that returns an error's class has already called the error handler. */
#define ENTER() enter(__func__)
#define TRY(expression)                        \
    do {                                       \
        int error_ = (expression);             \
        if (error_) return error_;             \
    } while (0)
#define REQUIRE(condition, class, ...)                            \
    do {                                                          \
        if (!(condition)) return raise_error(class, __VA_ARGS__); \
    } while (0)
#define NOT_NULL(pointer) REQUIRE(pointer, MPI_ERR_ARG, "`" #pointer "` is a null pointer")
#define NOT_NEGATIVE(count) \
    REQUIRE((count) >= 0, MPI_ERR_COUNT, "`" #count "` is %d, and cannot be negative", count)
/* These declare `name`, and return if the handle is not valid. */
#define ENTER_COMM(name, handle) \
    ENTER();                     \
    Comm *name;                  \
    TRY(find_comm(handle, &name))
#define FIND_TYPE(name, handle) \
    Type *name;                 \
    TRY(find_type(handle, &name))
#define FIND_BUFFER(name, address, count, datatype) \
    Buffer name;                                    \
    TRY(find_buffer(address, count, datatype, &name))
/* Gives a function a second name, with the same meaning. */
#define SYNONYM(name, of) __typeof__(PMPI_##name) PMPI_##name __attribute__((alias("PMPI_" #of)))

static inline bool is_inter(const Comm *comm) { return comm->local != comm->remote; }

static inline bool is_a(Kind kind, const void *handle) {
    enum { LAST_PREDEFINED = 0x3ff };
    uintptr_t address = (uintptr_t)handle;
    bool is_in_memory = address > LAST_PREDEFINED && address % sizeof(Kind) == 0 &&
                        address >> 16 < __builtin_wasm_memory_size(0);
    return is_in_memory && *(const Kind *)handle == kind;
}
