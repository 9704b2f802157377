/* The calls that send, receive and probe. */

/* The buffer of MPI_Buffer_attach. Buffered sends are copied to the heap, so only its size counts. */
static struct {
    void *address;
    int size;
} attached;

static Request request_for(Mode mode, Comm *comm, Buffer buffer, int peer, int tag) {
    return (Request){REQUEST, mode, current.name, comm, buffer, comm->context, tag, peer};
}

static int prepare(Request *request, Mode mode, const void *data, int count, MPI_Datatype datatype,
                   int rank, int tag, MPI_Comm handle) {
    Comm *comm;
    TRY(find_comm(handle, &comm));
    FIND_BUFFER(buffer, data, rank == MPI_PROC_NULL ? MIN(count, 0) : count, datatype);
    bool is_special = rank == MPI_PROC_NULL || (mode == RECEIVE && rank == MPI_ANY_SOURCE);
    if (!is_special) TRY(check_rank(comm->remote, rank, MPI_ERR_RANK));
    REQUIRE(tag >= 0 || (mode == RECEIVE && tag == MPI_ANY_TAG), MPI_ERR_TAG,
            "the tag is %d, and cannot be negative", tag);
    REQUIRE(mode != BUFFERED_SEND || attached.address == MPI_BUFFER_AUTOMATIC ||
                size_of(buffer) <= (size_t)attached.size,
            MPI_ERR_BUFFER, "the message has %zu bytes, and MPI_Buffer_attach has given %d",
            size_of(buffer), attached.size);
    *request = request_for(mode, comm, buffer, is_special ? rank : (int)comm->remote->peers[rank], tag);
    return MPI_SUCCESS;
}

static int run_request(Request *request, MPI_Status *status) {
    start(request);
    wait_for(request);
    return report(request, status);
}

/* Sends and receives at once. The receive's outcome is left to be reported. */
static void run_both(Request *send, Request *receive) {
    start(receive);
    start(send);
    wait_for(receive);
    wait_for(send);
}

static int publish_request(const Request *prepared, bool is_persistent, MPI_Request *handle) {
    NOT_NULL(handle);
    Request *request = lasting_copy(prepared);
    request->is_persistent = is_persistent;
    if (!is_persistent) start(request);
    *handle = (MPI_Request)request;
    return MPI_SUCCESS;
}

#define MESSAGE_PARAMETERS int count, MPI_Datatype datatype, int rank, int tag, MPI_Comm comm
#define PREPARE(mode) \
    ENTER();          \
    Request request;  \
    TRY(prepare(&request, mode, data, count, datatype, rank, tag, comm))
#define WITH_REQUEST(name, mode, pointer, is_persistent)                     \
    int PMPI_##name(pointer data, MESSAGE_PARAMETERS, MPI_Request *handle) { \
        PREPARE(mode);                                                       \
        return publish_request(&request, is_persistent, handle);             \
    }
#define SENDS(blocking, immediate, mode)                        \
    int PMPI_##blocking(const void *data, MESSAGE_PARAMETERS) { \
        PREPARE(mode);                                          \
        return run_request(&request, MPI_STATUS_IGNORE);        \
    }                                                           \
    WITH_REQUEST(immediate, mode, const void *, false)          \
    WITH_REQUEST(blocking##_init, mode, const void *, true)

SENDS(Send, Isend, SEND)
SENDS(Rsend, Irsend, SEND)
SENDS(Ssend, Issend, SYNCHRONOUS_SEND)
SENDS(Bsend, Ibsend, BUFFERED_SEND)
WITH_REQUEST(Irecv, RECEIVE, void *, false)
WITH_REQUEST(Recv_init, RECEIVE, void *, true)

int PMPI_Recv(void *data, MESSAGE_PARAMETERS, MPI_Status *status) {
    PREPARE(RECEIVE);
    return run_request(&request, status);
}

int PMPI_Sendrecv(const void *sent, int sent_count, MPI_Datatype sent_type, int to, int sent_tag,
                  void *data, MESSAGE_PARAMETERS, MPI_Status *status) {
    PREPARE(RECEIVE);
    Request send;
    TRY(prepare(&send, SEND, sent, sent_count, sent_type, to, sent_tag, comm));
    run_both(&send, &request);
    return report(&request, status);
}

int PMPI_Sendrecv_replace(void *data, int count, MPI_Datatype datatype, int to, int sent_tag,
                          int rank, int tag, MPI_Comm comm, MPI_Status *status) {
    PREPARE(RECEIVE);
    Request send;
    TRY(prepare(&send, SEND, data, count, datatype, to, sent_tag, comm));
    char *copy = allocate(size_of(send.buffer));
    pack(send.buffer, copy);
    send.buffer = bytes_at(copy, size_of(send.buffer));
    run_both(&send, &request);
    free(copy);
    return report(&request, status);
}

int PMPI_Buffer_attach(void *address, int size) {
    ENTER();
    NOT_NEGATIVE(size);
    REQUIRE(!attached.address, MPI_ERR_BUFFER, "a buffer is attached already");
    attached.address = address;
    attached.size = size;
    return MPI_SUCCESS;
}

int PMPI_Buffer_detach(void *address, int *size) {
    ENTER();
    finish_buffered_sends();
    *(void **)address = attached.address;
    *size = attached.size;
    memset(&attached, 0, sizeof attached);
    return MPI_SUCCESS;
}

/* Looks for a message. With `taken`, no other receive can match it any more. */
static int probe(int rank, int tag, MPI_Comm comm, bool waits, int *is_found, MPI_Message *taken,
                 MPI_Status *status) {
    Request wanted;
    TRY(prepare(&wanted, RECEIVE, NULL, 0, MPI_BYTE, rank, tag, comm));
    reset(&wanted);
    if (taken) *taken = rank == MPI_PROC_NULL ? MPI_MESSAGE_NO_PROC : MPI_MESSAGE_NULL;
    if ((*is_found = rank == MPI_PROC_NULL)) return report(&wanted, status);

    Message **link = find_unexpected(&wanted);
    if (!link && !waits) catch_up();
    await(&wanted, wanted.peer);
    while (!(link = find_unexpected(&wanted)) && waits) advance(&wanted);
    await(&wanted, MPI_PROC_NULL);
    if (!(*is_found = link != NULL)) return MPI_SUCCESS;
    const Head *head = &(*link)->head;
    copy_status(status, status_of(head->rank, head->tag, head->length));
    if (taken) {
        Message *message = take_unexpected(link);
        (message->comm = wanted.comm)->references++;
        *taken = (MPI_Message)message;
    }
    return MPI_SUCCESS;
}

int PMPI_Probe(int rank, int tag, MPI_Comm comm, MPI_Status *status) {
    ENTER();
    return probe(rank, tag, comm, true, &(int){0}, NULL, status);
}

int PMPI_Iprobe(int rank, int tag, MPI_Comm comm, int *is_found, MPI_Status *status) {
    ENTER();
    return probe(rank, tag, comm, false, is_found, NULL, status);
}

int PMPI_Mprobe(int rank, int tag, MPI_Comm comm, MPI_Message *message, MPI_Status *status) {
    ENTER();
    return probe(rank, tag, comm, true, &(int){0}, message, status);
}

int PMPI_Improbe(int rank, int tag, MPI_Comm comm, int *is_found, MPI_Message *message,
                 MPI_Status *status) {
    ENTER();
    return probe(rank, tag, comm, false, is_found, message, status);
}

static int receive_probed(void *data, int count, MPI_Datatype datatype, MPI_Message *handle,
                          MPI_Request *made) {
    Message *message = (Message *)*handle;
    bool is_real = *handle != MPI_MESSAGE_NO_PROC;
    REQUIRE(!is_real || is_a(MESSAGE, message), MPI_ERR_ARG, "the message is null or not valid");
    FIND_BUFFER(buffer, data, count, datatype);
    *handle = MPI_MESSAGE_NULL;
    Request prepared = is_real ? request_for(RECEIVE, message->comm, buffer, message->peer, message->head.tag)
                               : request_for(RECEIVE, &self, buffer, MPI_PROC_NULL, MPI_ANY_TAG);
    if (!is_real) return publish_request(&prepared, false, made);
    Request *request = lasting_copy(&prepared);
    release_comm(message->comm);
    reset(request);
    deliver(message, request);
    *made = (MPI_Request)request;
    return MPI_SUCCESS;
}

int PMPI_Imrecv(void *data, int count, MPI_Datatype datatype, MPI_Message *message,
                MPI_Request *request) {
    ENTER();
    return receive_probed(data, count, datatype, message, request);
}

int PMPI_Mrecv(void *data, int count, MPI_Datatype datatype, MPI_Message *message,
               MPI_Status *status) {
    ENTER();
    MPI_Request request;
    TRY(receive_probed(data, count, datatype, message, &request));
    wait_for((Request *)request);
    return finish(&request, status);
}
