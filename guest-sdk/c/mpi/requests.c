/* Waiting for requests, testing them, and reading their statuses. */

static void copy_status(MPI_Status *to, MPI_Status from) {
    if (to == MPI_STATUS_IGNORE) return;
    /* Only the calls that complete several requests may change this field. */
    from.MPI_ERROR = to->MPI_ERROR;
    *to = from;
}

static void empty_status(MPI_Status *status) {
    if (status != MPI_STATUS_IGNORE) *status = status_of(MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
}

/* Gives the outcome of a request that is complete. */
static int report(Request *request, MPI_Status *status) {
    copy_status(status, request->status);
    request->is_started = false;
    current.comm = request->comm;
    REQUIRE(request->offered <= request->length, MPI_ERR_TRUNCATE,
            "the message is truncated: %s on rank %d sent %zu bytes with tag %d, and %s has room for %zu",
            request->offered_by, request->matched_peer, request->offered, request->status.MPI_TAG,
            request->call, request->length);
    return MPI_SUCCESS;
}

static int finish(MPI_Request *handle, MPI_Status *status) {
    Request *request = (Request *)*handle;
    int error = report(request, status);
    current.comm = NULL;
    if (!request->is_persistent) {
        free_request(request);
        *handle = MPI_REQUEST_NULL;
    }
    return error;
}

static int check_requests(int count, const MPI_Request *handles) {
    NOT_NEGATIVE(count);
    for (int i = 0; i < count; i++)
        REQUIRE(handles[i] == MPI_REQUEST_NULL || is_a(REQUEST, handles[i]), MPI_ERR_REQUEST,
                "request %d of %d is not valid: start it, or set it to MPI_REQUEST_NULL", i, count);
    return MPI_SUCCESS;
}

#define ENTER_REQUESTS(count, handles) \
    ENTER();                           \
    TRY(check_requests(count, handles))

/* The request of a handle, or null if it has none that is under way. */
static Request *active(MPI_Request handle) {
    return is_a(REQUEST, handle) && ((Request *)handle)->is_started ? (Request *)handle : NULL;
}

/* The position of a request that is complete, or else of one that is active, or MPI_UNDEFINED.
 * With `waits`, it is not one that is still under way. */
static int first_ready(int count, const MPI_Request *handles, bool waits) {
    if (!waits) catch_up();
    for (;;) {
        int pending = MPI_UNDEFINED;
        for (int i = 0; i < count; i++) {
            Request *request = active(handles[i]);
            if (request && request->is_complete) return i;
            if (request && pending == MPI_UNDEFINED) pending = i;
        }
        if (pending == MPI_UNDEFINED || !waits) return pending;
        advance(active(handles[pending]));
    }
}

static int finish_any(int count, MPI_Request *handles, bool waits, int *index, int *is_done,
                      MPI_Status *status) {
    int ready = first_ready(count, handles, waits);
    *is_done = ready == MPI_UNDEFINED || active(handles[ready])->is_complete;
    *index = *is_done ? ready : MPI_UNDEFINED;
    if (ready == MPI_UNDEFINED) empty_status(status);
    if (*index == MPI_UNDEFINED) return MPI_SUCCESS;
    if (waits) wait_for(active(handles[ready]));
    return finish(&handles[ready], status);
}

/* Finishes one of several requests, and notes its error in its status. */
static int finish_among(MPI_Request *handle, MPI_Status *statuses, int position) {
    MPI_Status *status = statuses == MPI_STATUSES_IGNORE ? MPI_STATUS_IGNORE : &statuses[position];
    if (!active(*handle)) return empty_status(status), MPI_SUCCESS;
    int error = finish(handle, status);
    if (status) status->MPI_ERROR = error;
    return error ? MPI_ERR_IN_STATUS : MPI_SUCCESS;
}

static int finish_all(int count, MPI_Request *handles, MPI_Status *statuses) {
    int error = MPI_SUCCESS;
    for (int i = 0; i < count; i++) error |= finish_among(&handles[i], statuses, i);
    return error;
}

static int finish_some(int count, MPI_Request *handles, bool waits, int *done, int *indices,
                       MPI_Status *statuses) {
    int error = MPI_SUCCESS, first = first_ready(count, handles, waits);
    *done = first == MPI_UNDEFINED ? MPI_UNDEFINED : 0;
    for (int i = first; first != MPI_UNDEFINED && i < count; i++) {
        if (!active(handles[i]) || !active(handles[i])->is_complete) continue;
        if (waits) wait_for(active(handles[i]));
        indices[*done] = i;
        error |= finish_among(&handles[i], statuses, (*done)++);
    }
    return error;
}

int PMPI_Wait(MPI_Request *handle, MPI_Status *status) {
    ENTER_REQUESTS(1, handle);
    return finish_any(1, handle, true, &(int){0}, &(int){0}, status);
}

int PMPI_Test(MPI_Request *handle, int *is_done, MPI_Status *status) {
    ENTER_REQUESTS(1, handle);
    return finish_any(1, handle, false, &(int){0}, is_done, status);
}

int PMPI_Waitany(int count, MPI_Request *handles, int *index, MPI_Status *status) {
    ENTER_REQUESTS(count, handles);
    return finish_any(count, handles, true, index, &(int){0}, status);
}

int PMPI_Testany(int count, MPI_Request *handles, int *index, int *is_done, MPI_Status *status) {
    ENTER_REQUESTS(count, handles);
    return finish_any(count, handles, false, index, is_done, status);
}

int PMPI_Waitsome(int count, MPI_Request *handles, int *done, int *indices, MPI_Status *statuses) {
    ENTER_REQUESTS(count, handles);
    return finish_some(count, handles, true, done, indices, statuses);
}

int PMPI_Testsome(int count, MPI_Request *handles, int *done, int *indices, MPI_Status *statuses) {
    ENTER_REQUESTS(count, handles);
    return finish_some(count, handles, false, done, indices, statuses);
}

int PMPI_Waitall(int count, MPI_Request *handles, MPI_Status *statuses) {
    ENTER_REQUESTS(count, handles);
    for (int i = 0; i < count; i++)
        if (active(handles[i])) wait_for(active(handles[i]));
    return finish_all(count, handles, statuses);
}

int PMPI_Testall(int count, MPI_Request *handles, int *are_done, MPI_Status *statuses) {
    ENTER_REQUESTS(count, handles);
    catch_up();
    *are_done = true;
    for (int i = 0; i < count; i++) *are_done &= !active(handles[i]) || active(handles[i])->is_complete;
    return *are_done ? finish_all(count, handles, statuses) : MPI_SUCCESS;
}

int PMPI_Request_get_status(MPI_Request handle, int *is_done, MPI_Status *status) {
    ENTER_REQUESTS(1, &handle);
    catch_up();
    Request *request = active(handle);
    *is_done = !request || request->is_complete;
    if (!request) empty_status(status);
    else if (*is_done) copy_status(status, request->status);
    return MPI_SUCCESS;
}

#define ENTER_REQUEST(name, handle)        \
    ENTER();                               \
    Request *name = (Request *)(handle);   \
    REQUIRE(is_a(REQUEST, name), MPI_ERR_REQUEST, "the request is null, freed or not valid")

int PMPI_Request_free(MPI_Request *handle) {
    ENTER_REQUEST(request, *handle);
    if (request->is_started && !request->is_complete) request->is_abandoned = true;
    else free_request(request);
    *handle = MPI_REQUEST_NULL;
    return MPI_SUCCESS;
}

/* A send goes on, as the standard allows: its status then says that it was not cancelled. */
int PMPI_Cancel(MPI_Request *handle) {
    ENTER_REQUEST(request, *handle);
    if (request->mode == RECEIVE && request->is_started && !request->is_complete)
        cancel_receive(request);
    return MPI_SUCCESS;
}

int PMPI_Startall(int count, MPI_Request *handles) {
    ENTER_REQUESTS(count, handles);
    for (int i = 0; i < count; i++) {
        Request *request = (Request *)handles[i];
        REQUIRE(is_a(REQUEST, request) && request->is_persistent && !request->is_started,
                MPI_ERR_REQUEST, "request %d of %d is not persistent, or is under way", i, count);
        start(request);
    }
    return MPI_SUCCESS;
}

int PMPI_Start(MPI_Request *handle) {
    ENTER_REQUEST(request, *handle);
    REQUIRE(request->is_persistent && !request->is_started, MPI_ERR_REQUEST,
            "the request is not persistent, or is under way");
    start(request);
    return MPI_SUCCESS;
}

int PMPI_Test_cancelled(const MPI_Status *status, int *is_cancelled) {
    *is_cancelled = IS_CANCELLED(status);
    return MPI_SUCCESS;
}

int PMPI_Status_set_cancelled(MPI_Status *status, int is_cancelled) {
    IS_CANCELLED(status) = is_cancelled != 0;
    return MPI_SUCCESS;
}

int PMPI_Get_count(const MPI_Status *status, MPI_Datatype datatype, int *count) {
    ENTER_TYPE(type, datatype);
    NOT_NULL(status);
    int64_t bytes = bytes_in(status);
    bool is_whole = type->size ? bytes % type->size == 0 : !bytes;
    *count = !is_whole ? MPI_UNDEFINED : bytes ? as_int(bytes / type->size) : 0;
    return MPI_SUCCESS;
}

/* An amount of data, by both of its measures. */
typedef struct {
    int64_t bytes, basics;
} Amount;

/* The most of up to `count` items that lies within `limit`, in whole basic values. */
static Amount measure(const Type *type, int64_t count, Amount limit) {
    if (!type->size) return (Amount){0};
    int64_t whole = MIN(count, MIN(limit.bytes / type->size, limit.basics / type->basic_count));
    Amount taken = {whole * type->size, whole * type->basic_count};
    for (int repeat = 0; whole < count && repeat < type->repeats; repeat++)
        for (const Block *block = type->blocks; block < type->blocks + type->block_count; block++) {
            Amount left = {limit.bytes - taken.bytes, limit.basics - taken.basics};
            Amount part = measure(block->type, block->count, left);
            taken = (Amount){taken.bytes + part.bytes, taken.basics + part.basics};
            if (part.bytes < block->count * block->type->size) return taken;
        }
    return taken;
}

int PMPI_Get_elements_x(const MPI_Status *status, MPI_Datatype datatype, MPI_Count *count) {
    ENTER_TYPE(type, datatype);
    NOT_NULL(status);
    Amount whole = measure(type, INT64_MAX, (Amount){bytes_in(status), INT64_MAX});
    *count = whole.bytes == bytes_in(status) ? whole.basics : MPI_UNDEFINED;
    return MPI_SUCCESS;
}

int PMPI_Get_elements(const MPI_Status *status, MPI_Datatype datatype, int *count) {
    MPI_Count all;
    TRY(PMPI_Get_elements_x(status, datatype, &all));
    *count = as_int(all);
    return MPI_SUCCESS;
}

int PMPI_Status_set_elements_x(MPI_Status *status, MPI_Datatype datatype, MPI_Count count) {
    ENTER_TYPE(type, datatype);
    REQUIRE(count >= 0, MPI_ERR_COUNT, "the count is %lld, and cannot be negative", count);
    set_bytes(status, measure(type, INT64_MAX, (Amount){INT64_MAX, count}).bytes);
    return MPI_SUCCESS;
}

int PMPI_Status_set_elements(MPI_Status *status, MPI_Datatype datatype, int count) {
    return PMPI_Status_set_elements_x(status, datatype, count);
}
