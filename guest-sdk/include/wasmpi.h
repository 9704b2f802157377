/* wasmpi tasks in C or C++: the guest ABI of docs/guest-abi.md, and a macro that defines a task.
 *
 *     WASMPI_TASK(square, "Squares x.", WASMPI_F64, {"x", WASMPI_F64}) {
 *         double x = wasmpi_next_f64(call);
 *         wasmpi_return_f64(call, x * x);
 *     }
 *
 *     wasmpi cc -O2 square.c -o square.wasm
 *
 * Each call gets a new instance, so nothing has to be freed. */
#ifndef WASMPI_H
#define WASMPI_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The numbers come first, and are also the kinds that a reduction takes. */
typedef enum {
    WASMPI_U8 = 0,
    WASMPI_U16 = 1,
    WASMPI_U32 = 2,
    WASMPI_U64 = 3,
    WASMPI_I8 = 6,
    WASMPI_I16 = 7,
    WASMPI_I32 = 8,
    WASMPI_I64 = 9,
    WASMPI_F32 = 12,
    WASMPI_F64 = 13,
    WASMPI_UNIT,
    WASMPI_BOOL,
    WASMPI_STRING,
    WASMPI_BYTES,
    WASMPI_FIRST_ARRAY_,
    WASMPI_FIRST_NDARRAY_ = WASMPI_FIRST_ARRAY_ + WASMPI_F64 + 1,
    WASMPI_SHAPE_ = WASMPI_FIRST_NDARRAY_ + WASMPI_F64 + 1,
    WASMPI_STRUCT_
} wasmpi_type;

/* Array<T> of a kind of number. */
#define WASMPI_ARRAY(kind) ((wasmpi_type)(WASMPI_FIRST_ARRAY_ + (kind)))

/* NdArray<T> of a kind of number. */
#define WASMPI_NDARRAY(kind) ((wasmpi_type)(WASMPI_FIRST_NDARRAY_ + (kind)))

/* Numbers with a shape, in row-major order. */
typedef struct {
    size_t dimensions;
    const size_t *shape;
    void *data;
} wasmpi_ndarray;

typedef enum { WASMPI_SUM, WASMPI_PRODUCT, WASMPI_MIN, WASMPI_MAX } wasmpi_op;

typedef enum {
    WASMPI_BROADCAST,
    WASMPI_SCATTER,
    WASMPI_GATHER,
    WASMPI_ALL_GATHER,
    WASMPI_ALL_TO_ALL
} wasmpi_pattern;

/* For a sender or a tag: any. For a reduction's root: all. */
#define WASMPI_ANY UINT32_MAX

typedef struct {
    uint32_t from, tag, len;
} wasmpi_status;

typedef struct {
    uint32_t grid[3], block[3], shared_bytes;
} wasmpi_gpu_shape;

typedef struct {
    uint64_t is_buffer, value;
} wasmpi_gpu_argument;

/* ---- The imports ---- */

#define WASMPI_IMPORT_(result, name) \
    __attribute__((import_module("wasmpi_v1"), import_name(#name))) result wasmpi_##name
#define WASMPI_ENDS_ __attribute__((noreturn)) void

WASMPI_IMPORT_(void, read_arguments)(void *to, size_t len);
WASMPI_IMPORT_(void, append_result)(const void *from, size_t len);
WASMPI_IMPORT_(void, set_result)(const void *from, size_t len);
WASMPI_IMPORT_(WASMPI_ENDS_, fail)(const char *message, size_t len);
WASMPI_IMPORT_(WASMPI_ENDS_, reject)(const char *message, size_t len);
WASMPI_IMPORT_(WASMPI_ENDS_, panic)(const char *message, size_t len, const char *at, size_t at_len);

WASMPI_IMPORT_(uint32_t, rank)(void);
WASMPI_IMPORT_(uint32_t, size)(void);
WASMPI_IMPORT_(uint32_t, local_rank)(void);
WASMPI_IMPORT_(uint32_t, pool_rank)(void);
WASMPI_IMPORT_(size_t, processor_name)(char *to, size_t capacity);
WASMPI_IMPORT_(size_t, gpu_ids)(void *to, size_t capacity);
WASMPI_IMPORT_(size_t, gpus)(void *to, size_t capacity);

/* Gives a string literal as a pointer and a length, as labels and messages are passed. */
#define WASMPI_TEXT(literal) "" literal, sizeof(literal) - 1

WASMPI_IMPORT_(void, comm_send)(uint32_t to, uint32_t tag, const char *label, size_t label_len,
                                const void *from, size_t len);
WASMPI_IMPORT_(void, comm_receive)(uint32_t from, uint32_t tag, const char *label, size_t label_len,
                                   size_t capacity, wasmpi_status *status);
WASMPI_IMPORT_(void, comm_take)(void *to, size_t len);
WASMPI_IMPORT_(void, comm_barrier)(void);
WASMPI_IMPORT_(void, comm_broadcast)(uint32_t root, const char *label, size_t label_len, void *data,
                                     size_t len);
WASMPI_IMPORT_(void, comm_reduce)(uint32_t root, wasmpi_op op, wasmpi_type kind, void *data,
                                  size_t len);
WASMPI_IMPORT_(size_t, comm_exchange)(wasmpi_pattern pattern, uint32_t root, const char *label,
                                      size_t label_len, const void *parts, uint32_t *lens);
WASMPI_IMPORT_(uint32_t, comm_try_receive)(uint32_t from, uint32_t tag, const char *label,
                                           size_t label_len, size_t capacity, wasmpi_status *status);
WASMPI_IMPORT_(WASMPI_ENDS_, comm_fail)(const char *message, size_t len);

WASMPI_IMPORT_(uint32_t, checkpoint_due)(void);
WASMPI_IMPORT_(void, checkpoint_put)(const char *label, size_t label_len, const void *from, size_t len);
WASMPI_IMPORT_(uint32_t, checkpoint_find)(const char *label, size_t label_len, uint32_t len);
WASMPI_IMPORT_(void, checkpoint_take)(void *to, size_t len);

typedef enum { WASMPI_REAL_F32, WASMPI_REAL_F64, WASMPI_COMPLEX_F32, WASMPI_COMPLEX_F64 } wasmpi_scalar;

/* Strides count scalars, and may be negative. */
typedef struct {
    const void *first;
    int32_t row_stride, column_stride;
    uint32_t is_conjugated;
} wasmpi_matrix;

/* C = alpha A B + beta C, where A is m by k and B is k by n. cblas.h has the usual forms of this. */
typedef struct {
    wasmpi_scalar kind;
    uint32_t m, n, k;
    wasmpi_matrix a, b, c;
    double alpha[2], beta[2];
} wasmpi_product;

WASMPI_IMPORT_(void, matrix_product)(const wasmpi_product *product);
/* Transforms complex numbers in place. Neither direction divides by their count. */
WASMPI_IMPORT_(void, fft)(wasmpi_scalar kind, void *signal, size_t points, uint32_t is_inverse);

WASMPI_IMPORT_(uint32_t, gpu_allocate)(uint32_t device, uint64_t bytes);
WASMPI_IMPORT_(void, gpu_write)(uint32_t buffer, uint64_t offset, const void *from, size_t len);
WASMPI_IMPORT_(void, gpu_read)(uint32_t buffer, uint64_t offset, void *to, size_t len);
WASMPI_IMPORT_(uint32_t, gpu_load)(uint32_t device, const void *image, size_t len);
WASMPI_IMPORT_(void, gpu_launch)(uint32_t module, const char *name, size_t name_len,
                                 const wasmpi_gpu_shape *shape,
                                 const wasmpi_gpu_argument *arguments, size_t count);
WASMPI_IMPORT_(void, gpu_synchronize)(uint32_t device);
WASMPI_IMPORT_(void, gpu_free)(uint32_t handle);
WASMPI_IMPORT_(size_t, plugin_call)(const char *name, size_t name_len, const void *input,
                                    size_t len);
WASMPI_IMPORT_(void, plugin_take)(void *to, size_t len);

/* ---- Checkpoints ---- */

/* Saves the bytes of a state, which holds no pointers. `type` is any name for its layout. With
 * several ranks this and wasmpi_checkpoint_due() are collectives. */
static inline void wasmpi_checkpoint_save(const char *type, const void *state, size_t len) {
    wasmpi_checkpoint_put(type, strlen(type), state, len);
}

/* Fills in the state that an earlier run of this call saved, or leaves it and gives false. */
static inline bool wasmpi_checkpoint_load(const char *type, void *state, size_t len) {
    if (wasmpi_checkpoint_find(type, strlen(type), (uint32_t)len) == WASMPI_ANY) return false;
    wasmpi_checkpoint_take(state, len);
    return true;
}

/* ---- Defining a task ---- */

typedef struct {
    const char *name;
    wasmpi_type type;
} wasmpi_param;

typedef struct {
    const wasmpi_param *next_param;
    const uint8_t *next_byte;
    wasmpi_type result;
    /* The field that is to be given next, if the result is a struct. */
    const wasmpi_param *next_field;
} wasmpi_call;

/* Followed by the task's body, which has `wasmpi_call *call`. It reads its arguments in order with
 * wasmpi_next_TYPE, and gives its result with wasmpi_return_TYPE unless that is WASMPI_UNIT. */
#define WASMPI_TASK(name, doc, result, ...) \
    WASMPI_DEFINE_(name, doc, result, () __VA_OPT__(, ) __VA_ARGS__)

/* The same for a task with several named results, which are listed in parentheses as parameters are.
 * It calls wasmpi_return_TYPE once for each, in order. */
#define WASMPI_STRUCT_TASK(name, doc, fields, ...) \
    WASMPI_DEFINE_(name, doc, WASMPI_STRUCT_, fields __VA_OPT__(, ) __VA_ARGS__)

#define WASMPI_LIST_(...) {__VA_ARGS__ __VA_OPT__(, ){NULL, WASMPI_UNIT}}
#define WASMPI_DEFINE_(name, doc, result, fields, ...)                                           \
    static const wasmpi_param wasmpi_params_##name[] = WASMPI_LIST_(__VA_ARGS__);                \
    static const wasmpi_param wasmpi_fields_##name[] = WASMPI_LIST_ fields;                      \
    static void wasmpi_body_##name(wasmpi_call *call);                                           \
    __attribute__((export_name("wasmpi_v1_call_" #name))) void wasmpi_call_##name(size_t len) {  \
        wasmpi_run_(wasmpi_body_##name, wasmpi_params_##name, result, wasmpi_fields_##name, len); \
    }                                                                                            \
    __attribute__((export_name("wasmpi_v1_describe_" #name))) void wasmpi_describe_##name(       \
        __attribute__((unused)) size_t len) {                                                    \
        wasmpi_signature_(#name, doc, wasmpi_params_##name, result, wasmpi_fields_##name);       \
    }                                                                                            \
    static void wasmpi_body_##name(__attribute__((unused)) wasmpi_call *call)

/* Ends the task with kind `task`. The instance is thrown away without exit handlers. */
static inline WASMPI_ENDS_ wasmpi_error(const char *message) {
    fflush(NULL);
    wasmpi_fail(message, strlen(message));
}

static inline uint8_t *wasmpi_allocate_(size_t len) {
    uint8_t *bytes = (uint8_t *)malloc(len ? len : 1);
    if (!bytes) wasmpi_error("malloc failed");
    return bytes;
}

static inline uint8_t *wasmpi_put_varint_(uint8_t *to, uint64_t value) {
    for (; value >= 0x80; value >>= 7) *to++ = (uint8_t)(value | 0x80);
    *to++ = (uint8_t)value;
    return to;
}

static inline uint8_t *wasmpi_put_block_(uint8_t *to, const void *from, size_t len) {
    to = wasmpi_put_varint_(to, len);
    if (len) memcpy(to, from, len);
    return to + len;
}

/* The host has checked the arguments against the signature, so this stays inside them. */
static inline uint64_t wasmpi_take_varint_(wasmpi_call *call) {
    uint64_t value = 0;
    for (unsigned shift = 0;; shift += 7) {
        uint8_t byte = *call->next_byte++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) return value;
    }
}

/* Whether constructors have run. Volatile, or the compiler would run this one itself. */
static volatile bool wasmpi_constructed_;

__attribute__((constructor)) static void wasmpi_construct_(void) { wasmpi_constructed_ = true; }

static inline size_t wasmpi_room_for_(const wasmpi_param *list) {
    size_t room = 8;
    for (; list->name; list++) room += 8 + strlen(list->name);
    return room;
}

static inline uint8_t *wasmpi_put_list_(uint8_t *to, const wasmpi_param *list) {
    size_t count = 0;
    while (list[count].name) count++;
    for (to = wasmpi_put_varint_(to, count); list->name; list++) {
        to = wasmpi_put_block_(to, list->name, strlen(list->name));
        *to++ = (uint8_t)list->type;
    }
    return to;
}

static inline bool wasmpi_is_among_(const wasmpi_param *list, wasmpi_type type) {
    while (list->name && list->type != type) list++;
    return list->name != NULL;
}

/* A signature's table of types has each at the position of its wasmpi_type. A struct that the task
 * does not use is a unit there. */
static inline void wasmpi_signature_(const char *name, const char *doc, const wasmpi_param *params,
                                     wasmpi_type result, const wasmpi_param *fields) {
    enum { UNIT = 0, BOOL = 1, NUMBER = 2, STRING = 4, BYTES = 5, ARRAY = 7, LIST = 9, STRUCT = 13 };
    enum { USIZE = 5 };
    if (!wasmpi_constructed_)
        wasmpi_error("the module's constructors do not run: link it with -mexec-model=reactor");
    uint8_t *start = wasmpi_allocate_(512 + 2 * strlen(name) + strlen(doc) +
                                      wasmpi_room_for_(params) + wasmpi_room_for_(fields));
    uint8_t *to = wasmpi_put_block_(wasmpi_put_block_(start, name, strlen(name)), doc, strlen(doc));
    to = wasmpi_put_list_(to, params);
    *to++ = (uint8_t)result;
    *to++ = WASMPI_STRUCT_ + 1;
    for (uint8_t kind = 0; kind <= WASMPI_F64; kind++) *to++ = NUMBER, *to++ = kind;
    *to++ = UNIT, *to++ = BOOL, *to++ = STRING, *to++ = BYTES;
    for (uint8_t kind = 0; kind <= WASMPI_F64; kind++) *to++ = ARRAY, *to++ = kind;
    for (uint8_t kind = 0; kind <= WASMPI_F64; kind++) {
        wasmpi_type type = WASMPI_NDARRAY(kind);
        wasmpi_param parts[] = {{"shape", WASMPI_SHAPE_}, {"data", WASMPI_ARRAY(kind)}, {NULL, type}};
        bool is_used =
            result == type || wasmpi_is_among_(params, type) || wasmpi_is_among_(fields, type);
        *to++ = is_used ? STRUCT : UNIT;
        if (is_used) to = wasmpi_put_list_(wasmpi_put_block_(to, WASMPI_TEXT("NdArray")), parts);
    }
    *to++ = LIST, *to++ = USIZE;
    *to++ = fields->name ? STRUCT : UNIT;
    if (fields->name) to = wasmpi_put_list_(wasmpi_put_block_(to, name, strlen(name)), fields);
    wasmpi_set_result(start, (size_t)(to - start));
}

static inline void wasmpi_run_(void (*body)(wasmpi_call *), const wasmpi_param *params,
                               wasmpi_type result, const wasmpi_param *fields, size_t len) {
    uint8_t *arguments = wasmpi_allocate_(len);
    wasmpi_read_arguments(arguments, len);
    wasmpi_call call = {params, arguments, result, fields};
    body(&call);
    fflush(NULL);
    if (call.next_field->name) wasmpi_error("the task has not given every one of its results");
    if (result == WASMPI_UNIT || result == WASMPI_STRUCT_) wasmpi_set_result(NULL, 0);
}

static inline void wasmpi_expect_param_(wasmpi_call *call, wasmpi_type type) {
    if (!call->next_param->name || call->next_param++->type != type)
        wasmpi_error("an argument is read as another type than WASMPI_TASK declares");
}

static inline void wasmpi_give_(wasmpi_call *call, wasmpi_type type, const void *from, size_t len) {
    bool is_field = call->next_field->name != NULL;
    if (type != (is_field ? call->next_field++->type : call->result))
        wasmpi_error("the result has another type than WASMPI_TASK declares");
    if (is_field) wasmpi_append_result(from, len);
    else wasmpi_set_result(from, len);
}

/* wasmpi_next_f64(call) and wasmpi_return_f64(call, value), and the same for each type below. */
#define WASMPI_AS_IT_IS_(name, c_type, type)                                   \
    static inline c_type wasmpi_next_##name(wasmpi_call *call) {               \
        c_type value;                                                          \
        wasmpi_expect_param_(call, type);                                      \
        memcpy(&value, call->next_byte, sizeof value);                         \
        call->next_byte += sizeof value;                                       \
        return value;                                                          \
    }                                                                          \
    static inline void wasmpi_return_##name(wasmpi_call *call, c_type value) { \
        wasmpi_give_(call, type, &value, sizeof value);                        \
    }
#define WASMPI_AS_VARINT_(name, c_type, type, is_signed)                                      \
    static inline c_type wasmpi_next_##name(wasmpi_call *call) {                              \
        wasmpi_expect_param_(call, type);                                                     \
        uint64_t bits = wasmpi_take_varint_(call);                                            \
        return (c_type)(is_signed ? (bits >> 1) ^ -(bits & 1) : bits);                        \
    }                                                                                         \
    static inline void wasmpi_return_##name(wasmpi_call *call, c_type value) {                \
        uint8_t bytes[10];                                                                    \
        uint64_t bits = (uint64_t)value;                                                      \
        uint8_t *end = wasmpi_put_varint_(bytes, is_signed ? (bits << 1) ^ -(bits >> 63) : bits); \
        wasmpi_give_(call, type, bytes, (size_t)(end - bytes));                               \
    }

WASMPI_AS_IT_IS_(bool, bool, WASMPI_BOOL)
WASMPI_AS_IT_IS_(u8, uint8_t, WASMPI_U8)
WASMPI_AS_IT_IS_(i8, int8_t, WASMPI_I8)
WASMPI_AS_IT_IS_(f32, float, WASMPI_F32)
WASMPI_AS_IT_IS_(f64, double, WASMPI_F64)
WASMPI_AS_VARINT_(u16, uint16_t, WASMPI_U16, false)
WASMPI_AS_VARINT_(u32, uint32_t, WASMPI_U32, false)
WASMPI_AS_VARINT_(u64, uint64_t, WASMPI_U64, false)
WASMPI_AS_VARINT_(i16, int16_t, WASMPI_I16, true)
WASMPI_AS_VARINT_(i32, int32_t, WASMPI_I32, true)
WASMPI_AS_VARINT_(i64, int64_t, WASMPI_I64, true)

static inline void *wasmpi_take_block_(wasmpi_call *call, size_t *len) {
    *len = (size_t)wasmpi_take_varint_(call);
    uint8_t *copy = wasmpi_allocate_(*len + 1);
    memcpy(copy, call->next_byte, *len);
    copy[*len] = 0;
    call->next_byte += *len;
    return copy;
}

/* A string, bytes or an array: an aligned copy with a NUL after it, and its length in bytes. */
static inline void *wasmpi_next_block(wasmpi_call *call, wasmpi_type type, size_t *len) {
    wasmpi_expect_param_(call, type);
    return wasmpi_take_block_(call, len);
}

static inline void wasmpi_append_length_(size_t len) {
    uint8_t bytes[5];
    wasmpi_append_result(bytes, (size_t)(wasmpi_put_varint_(bytes, len) - bytes));
}

static inline void wasmpi_return_block(wasmpi_call *call, wasmpi_type type, const void *from,
                                       size_t len) {
    wasmpi_append_length_(len);
    wasmpi_give_(call, type, from, len);
}

/* The bytes that the numbers of a shape take, or more than any memory has. */
static inline uint64_t wasmpi_bytes_of_(wasmpi_type kind, size_t dimensions, const size_t *shape) {
    uint64_t bytes = kind >= WASMPI_F32 ? 4u << (kind - WASMPI_F32) : 1u << kind % WASMPI_I8;
    for (size_t i = 0; i < dimensions; i++)
        bytes = (bytes > UINT32_MAX ? (uint64_t)UINT32_MAX + 1 : bytes) * shape[i];
    return bytes;
}

/* `kind` is that of its numbers, such as WASMPI_F64. */
static inline wasmpi_ndarray wasmpi_next_ndarray(wasmpi_call *call, wasmpi_type kind) {
    wasmpi_expect_param_(call, WASMPI_NDARRAY(kind));
    size_t dimensions = (size_t)wasmpi_take_varint_(call), len;
    size_t *shape = (size_t *)(void *)wasmpi_allocate_(dimensions * sizeof *shape);
    for (size_t i = 0; i < dimensions; i++) shape[i] = (size_t)wasmpi_take_varint_(call);
    wasmpi_ndarray array = {dimensions, shape, wasmpi_take_block_(call, &len)};
    if (len != wasmpi_bytes_of_(kind, dimensions, shape))
        wasmpi_reject(WASMPI_TEXT("an array's data does not fill its shape"));
    return array;
}

static inline void wasmpi_return_ndarray(wasmpi_call *call, wasmpi_type kind, size_t dimensions,
                                         const size_t *shape, const void *data) {
    uint64_t bytes = wasmpi_bytes_of_(kind, dimensions, shape);
    if (bytes > UINT32_MAX) wasmpi_error("an array's shape is larger than any memory");
    wasmpi_append_length_(dimensions);
    for (size_t i = 0; i < dimensions; i++) wasmpi_append_length_(shape[i]);
    wasmpi_return_block(call, WASMPI_NDARRAY(kind), data, (size_t)bytes);
}

static inline char *wasmpi_next_string(wasmpi_call *call) {
    size_t len;
    return (char *)wasmpi_next_block(call, WASMPI_STRING, &len);
}

static inline void wasmpi_return_string(wasmpi_call *call, const char *utf8) {
    wasmpi_return_block(call, WASMPI_STRING, utf8, strlen(utf8));
}

#ifdef __cplusplus
}
#endif

#endif
