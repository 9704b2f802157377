/* Starting and ending, the clock, and what a program can ask of the library. */

/* A module of tasks has none. */
extern void _start(void) __attribute__((weak));

static bool is_initialised, is_finalised;
static int thread_level = MPI_THREAD_SINGLE;

static void define_comm(Comm *comm, MPI_Comm handle, const char *name, uint32_t context,
                        uint32_t first, int size) {
    Group *group = new_group(size);
    for (int i = 0; i < size; i++) add_peer(group, first + i);
    *comm = (Comm){COMM, 1, handle, group, group, group, context, MPI_ERRORS_ARE_FATAL};
    strcpy(comm->name, name);
}

/* The first call of any function does this, so that a task needs no MPI_Init. */
static void start_library(void) {
    define_comm(&world, MPI_COMM_WORLD, "MPI_COMM_WORLD", 0, 0, (int)wasmpi_size());
    define_comm(&self, MPI_COMM_SELF, "MPI_COMM_SELF", 2, wasmpi_rank(), 1);
    define_types();
    start_transfers(world.all->size);
    /* As under mpiexec. A rank that is stopped for another's fault would lose what it has printed. */
    fflush(stdout);
    setvbuf(stdout, NULL, _IOLBF, 0);
}

int PMPI_Init(int *argc, char ***argv) {
    ENTER();
    is_initialised = true;
    return MPI_SUCCESS;
}

/* There is one thread, so every level holds. */
int PMPI_Init_thread(int *argc, char ***argv, int required, int *provided) {
    *provided = thread_level = required;
    return PMPI_Init(argc, argv);
}

/* It is a barrier, so that sends which nobody waits for are served until every rank has ended. */
int PMPI_Finalize(void) {
    ENTER();
    REQUIRE(!is_finalised, MPI_ERR_OTHER, "it has been called already");
    TRY(delete_attributes(COMM, MPI_COMM_SELF, &self.attributes));
    TRY(delete_attributes(COMM, MPI_COMM_WORLD, &world.attributes));
    fflush(NULL);
    agree(&world, vote_for(NO_ROOT, 0));
    is_finalised = true;
    return MPI_SUCCESS;
}

int PMPI_Abort(MPI_Comm comm, int code) {
    char message[64];
    sprintf(message, "MPI_Abort was called with code %d", code);
    if (!_start) wasmpi_error(message);
    fprintf(stderr, "rank %u: %s\n", wasmpi_rank(), message);
    fflush(NULL);
    /* A status of 0 would leave the other ranks running. */
    _Exit(code & 0xff ? code & 0xff : 1);
}

#define ANSWER(name, expression)  \
    int PMPI_##name(int *value) { \
        *value = expression;      \
        return MPI_SUCCESS;       \
    }
ANSWER(Initialized, is_initialised)
ANSWER(Finalized, is_finalised)
ANSWER(Query_thread, thread_level)
ANSWER(Is_thread_main, true)

int PMPI_Get_version(int *version, int *subversion) {
    *version = MPI_VERSION;
    *subversion = MPI_SUBVERSION;
    return MPI_SUCCESS;
}

int PMPI_Get_library_version(char *text, int *length) {
    *length = sprintf(text, "wasmpi");
    return MPI_SUCCESS;
}

int PMPI_Get_processor_name(char *name, int *length) {
    size_t needed = wasmpi_processor_name(name, MPI_MAX_PROCESSOR_NAME - 1);
    *length = needed < MPI_MAX_PROCESSOR_NAME ? (int)needed : 0;
    name[*length] = 0;
    return MPI_SUCCESS;
}

/* A handle is a pointer of 32 bits, so it fits in an integer of Fortran's. */
#define CONVERSIONS(name, type)                                              \
    MPI_Fint PMPI_##name##_c2f(type handle) { return (MPI_Fint)handle; }     \
    type PMPI_##name##_f2c(MPI_Fint number) { return (type)number; }
CONVERSIONS(Comm, MPI_Comm)
CONVERSIONS(Type, MPI_Datatype)
CONVERSIONS(Errhandler, MPI_Errhandler)
CONVERSIONS(File, MPI_File)
CONVERSIONS(Group, MPI_Group)
CONVERSIONS(Info, MPI_Info)
CONVERSIONS(Message, MPI_Message)
CONVERSIONS(Op, MPI_Op)
CONVERSIONS(Request, MPI_Request)
CONVERSIONS(Win, MPI_Win)

static double seconds_of(int (*read)(clockid_t, struct timespec *)) {
    struct timespec time;
    read(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + time.tv_nsec * 1e-9;
}

double PMPI_Wtime(void) { return seconds_of(clock_gettime); }

double PMPI_Wtick(void) { return seconds_of(clock_getres); }

/* It is for a profiler to define. */
int PMPI_Pcontrol(const int level, ...) { return MPI_SUCCESS; }

int PMPI_Alloc_mem(MPI_Aint size, MPI_Info info, void *address) {
    ENTER();
    REQUIRE(size >= 0, MPI_ERR_SIZE, "the size is %ld, and cannot be negative", size);
    *(void **)address = allocate(size);
    return MPI_SUCCESS;
}

int PMPI_Free_mem(void *address) {
    free(address);
    return MPI_SUCCESS;
}
