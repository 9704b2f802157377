/* Errors and their handlers. */

typedef struct {
    Kind kind;
    MPI_Comm_errhandler_function *function;
} Handler;

/* Ends the task with kind `comm`. The host puts the rank before the message. */
__attribute__((noreturn, format(printf, 1, 2))) static void end_task(const char *format, ...) {
    char message[1024];
    va_list values;
    va_start(values, format);
    vsnprintf(message, sizeof message, format, values);
    va_end(values);
    fflush(NULL);
    wasmpi_comm_fail(message, strlen(message));
}

static void *allocate(uint64_t bytes) {
    void *memory = bytes <= SIZE_MAX ? malloc(bytes ? (size_t)bytes : 1) : NULL;
    if (!memory) end_task("%s cannot allocate %llu bytes", current.name, bytes);
    return memory;
}

static void *allocate_zeroes(uint64_t bytes) { return memset(allocate(bytes), 0, (size_t)bytes); }

static void *duplicate(const void *from, size_t bytes) {
    return memcpy(allocate(bytes), from, bytes);
}

/* Frees what a handle points to, so that the handle is no longer taken for valid. */
static void discard(void *object) {
    *(volatile Kind *)object = 0;
    free(object);
}

static bool is_fatal(MPI_Errhandler handler) {
    return handler == MPI_ERRORS_ARE_FATAL || handler == MPI_ERRORS_ABORT;
}

__attribute__((cold, format(printf, 2, 3))) static int raise_error(int class, const char *format,
                                                                   ...) {
    /* Errors without a communicator belong to the world until MPI 3, and to MPI_COMM_SELF since. */
    Comm *comm = current.comm ? current.comm : is_fatal(world.handler) ? &self : &world;
    if (is_fatal(comm->handler)) {
        char why[768];
        va_list values;
        va_start(values, format);
        vsnprintf(why, sizeof why, format, values);
        va_end(values);
        end_task("%s: %s", current.name, why);
    }
    if (comm->handler != MPI_ERRORS_RETURN) {
        MPI_Comm handle = comm->handle;
        int code = class;
        ((Handler *)comm->handler)->function(&handle, &code);
    }
    return class;
}

static int check_handler(MPI_Errhandler handler) {
    REQUIRE(is_fatal(handler) || handler == MPI_ERRORS_RETURN || is_a(HANDLER, handler),
            MPI_ERR_ERRHANDLER, "the error handler is not valid");
    return MPI_SUCCESS;
}

int PMPI_Comm_create_errhandler(MPI_Comm_errhandler_function *function, MPI_Errhandler *handler) {
    ENTER();
    NOT_NULL(function);
    *handler = duplicate(&(Handler){HANDLER, function}, sizeof(Handler));
    return MPI_SUCCESS;
}

int PMPI_Comm_set_errhandler(MPI_Comm handle, MPI_Errhandler handler) {
    ENTER_COMM(comm, handle);
    TRY(check_handler(handler));
    comm->handler = handler;
    return MPI_SUCCESS;
}

int PMPI_Comm_get_errhandler(MPI_Comm handle, MPI_Errhandler *handler) {
    ENTER_COMM(comm, handle);
    *handler = comm->handler;
    return MPI_SUCCESS;
}

int PMPI_Comm_call_errhandler(MPI_Comm handle, int code) {
    ENTER_COMM(comm, handle);
    raise_error(code, "the program has raised error %d", code);
    return MPI_SUCCESS;
}

/* A handler's eight bytes stay, which saves counting the communicators that have it. */
int PMPI_Errhandler_free(MPI_Errhandler *handler) {
    ENTER();
    TRY(check_handler(*handler));
    *handler = MPI_ERRHANDLER_NULL;
    return MPI_SUCCESS;
}

SYNONYM(Errhandler_create, Comm_create_errhandler);
SYNONYM(Errhandler_set, Comm_set_errhandler);
SYNONYM(Errhandler_get, Comm_get_errhandler);

int PMPI_Error_class(int code, int *class) {
    *class = code;
    return MPI_SUCCESS;
}

int PMPI_Error_string(int code, char *text, int *length) {
    static const char *const texts[] = {
        [MPI_SUCCESS] = "no error",
        [MPI_ERR_BUFFER] = "a buffer is not valid",
        [MPI_ERR_COUNT] = "a count is not valid",
        [MPI_ERR_TYPE] = "a datatype is not valid",
        [MPI_ERR_TAG] = "a tag is not valid",
        [MPI_ERR_COMM] = "a communicator is not valid",
        [MPI_ERR_RANK] = "a rank is not valid",
        [MPI_ERR_REQUEST] = "a request is not valid",
        [MPI_ERR_ROOT] = "the root is not valid",
        [MPI_ERR_GROUP] = "a group is not valid",
        [MPI_ERR_OP] = "the operation is not valid",
        [MPI_ERR_TOPOLOGY] = "the topology is not valid",
        [MPI_ERR_DIMS] = "the dimensions are not valid",
        [MPI_ERR_ARG] = "an argument is not valid",
        [MPI_ERR_TRUNCATE] = "a message is longer than its buffer",
        [MPI_ERR_IN_STATUS] = "the error is in a status",
        [MPI_ERR_KEYVAL] = "a key of attributes is not valid",
    };
    const char *known = (unsigned)code < sizeof texts / sizeof *texts ? texts[code] : NULL;
    *length = known ? sprintf(text, "%s", known) : sprintf(text, "MPI error %d", code);
    return MPI_SUCCESS;
}
