/* Matches sends with receives and moves their data, over the host's packets.
 *
 * A short message goes at once, and its receiver keeps it until it is wanted. Each sender has only
 * so much credit for that. Any other message is first offered, and stays in the sender's buffer
 * until a receive has matched it. It then goes in pieces, for which there is credit too. So what a
 * rank holds of others' data is bounded, however fast they send. */

enum {
    EAGER_BYTES = 64 << 10,
    /* What keeping a message costs beyond its data. */
    EAGER_OVERHEAD = 64,
    /* The credit that all senders together have with a rank, and the bounds on that of one. */
    ALL_EAGER_CREDIT = 16 << 20,
    LEAST_EAGER_CREDIT = 128 << 10,
    MOST_EAGER_CREDIT = 1 << 20,
    /* Small enough for the copies on its way to stay in the processor's cache. */
    PIECE_BYTES = 128 << 10,
    PIECE_CREDIT = 8 * PIECE_BYTES,
    /* The longest body that comes with its head, in one call of the host. */
    SHORT_BODY = 512,
    /* The size up to which any MPI passes a message on without being called again. */
    SELF_MOVING_BYTES = 1 << 10,
};

typedef struct {
    enum { EAGER, OFFER, ACCEPT, PIECE, CREDIT } kind;
    union {
        struct {
            uint32_t context;
            int tag, rank;
            size_t length;
            const char *call;
            Request *send, *receive;
        };
        struct {
            int eager_credit, piece_credit;
        };
    };
} Head;
_Static_assert(sizeof(Head) == WASMPI_HEAD_BYTES, "a head fills that of a packet");

/* A message, or the offer of one, that no receive has matched yet. */
typedef struct Message {
    Kind kind;
    struct Message *next;
    uint64_t order;
    int peer;
    Head head;
    /* Its communicator, once a matching probe has taken it. */
    Comm *comm;
    char data[];
} Message;

#define QUEUE(type)         \
    struct {                \
        type *first, **end; \
    }
#define PUSH(queue, item)                                  \
    do {                                                   \
        if (!(queue).first) (queue).end = &(queue).first;  \
        (item)->next = NULL;                               \
        *(queue).end = (item);                             \
        (queue).end = &(item)->next;                       \
    } while (0)
#define UNLINK(queue, link)                                 \
    do {                                                    \
        if (!(*(link) = (*(link))->next)) (queue).end = (link); \
    } while (0)

typedef struct {
    /* Receives from it that have no message yet, and sends to it that it has accepted. */
    QUEUE(Request) posted, accepted;
    QUEUE(Message) unexpected;
    /* What this rank may still send it, and what this rank has yet to give back. */
    int eager_credit, piece_credit, eager_owed, piece_owed;
    /* How many requests wait for it. */
    int waiting;
} Peer;

/* One for each of the task's ranks, and before them one that stands for MPI_ANY_SOURCE. */
static Peer *peers;
static int eager_credit, unexpected_count;
static uint64_t next_order;

static void start_transfers(int size) {
    _Static_assert(MPI_ANY_SOURCE == -1, "it is a position among the peers");
    peers = (Peer *)allocate_zeroes((uint64_t)(size + 1) * sizeof *peers) + 1;
    eager_credit = MAX(MIN(ALL_EAGER_CREDIT / size, MOST_EAGER_CREDIT), LEAST_EAGER_CREDIT);
    for (Peer *peer = peers; peer < peers + size; peer++) {
        /* With what may be owed, since credit is given back a quarter at a time. */
        peer->eager_credit = eager_credit + eager_credit / 4;
        peer->piece_credit = PIECE_CREDIT;
    }
}

static bool is_collective(uint32_t context) { return context & 1; }

/* Collectives need no credit, since no rank gets ahead of the others in them. */
static int eager_cost(uint32_t context, size_t length) {
    return is_collective(context) ? 0 : (int)length + EAGER_OVERHEAD;
}

static void give_back(int to, int eager, int pieces) {
    Peer *peer = &peers[to];
    peer->eager_owed += eager;
    peer->piece_owed += pieces;
    if (peer->eager_owed < eager_credit / 4 && peer->piece_owed < PIECE_CREDIT / 4) return;
    Head head = {CREDIT, .eager_credit = peer->eager_owed, .piece_credit = peer->piece_owed};
    wasmpi_comm_post(to, &head, NULL, 0);
    peer->eager_owed = peer->piece_owed = 0;
}

static void free_request(Request *request) {
    release_type(request->buffer.type);
    release_comm(request->comm);
    discard(request);
}

static void await(Request *request, int peer) {
    if (request->awaited != MPI_PROC_NULL) peers[request->awaited].waiting--;
    if (peer != MPI_PROC_NULL) peers[peer].waiting++;
    request->awaited = peer;
}

static void complete(Request *request) {
    await(request, MPI_PROC_NULL);
    if (request->owns_bytes) {
        if (request->mode == RECEIVE) unpack(request->bytes, request->length, request->buffer);
        free(request->bytes);
    }
    request->is_complete = true;
    if (request->link_to_buffered) {
        *request->link_to_buffered = request->next_buffered;
        if (request->next_buffered) request->next_buffered->link_to_buffered = request->link_to_buffered;
    }
    if (request->is_abandoned) free_request(request);
}

static int64_t bytes_in(const MPI_Status *status) {
    int64_t bytes;
    return memcpy(&bytes, status->MPI_internal, sizeof bytes), bytes;
}

static void set_bytes(MPI_Status *status, int64_t bytes) {
    memcpy(status->MPI_internal, &bytes, sizeof bytes);
}

static MPI_Status status_of(int rank, int tag, size_t bytes) {
    MPI_Status status = {rank, tag, MPI_SUCCESS};
    set_bytes(&status, bytes);
    return status;
}

#define IS_CANCELLED(status) (status)->MPI_internal[2]

static void take_room(Request *request, size_t length, bool must_copy) {
    request->length = length;
    request->bytes = dense_data(request->buffer);
    request->owns_bytes = length && (must_copy || !request->bytes);
    if (request->owns_bytes) request->bytes = allocate(length);
}

/* Gives a receive its message. Without `data`, the host holds that. */
static void match(Request *receive, int peer, const Head *head, const char *data) {
    take_room(receive, MIN(head->length, size_of(receive->buffer)), false);
    receive->offered = head->length;
    receive->offered_by = head->call;
    receive->matched_peer = peer;
    receive->status = status_of(head->rank, head->tag, receive->length);
    if (head->kind == OFFER) {
        await(receive, peer);
        Head answer = {ACCEPT, .length = receive->length, .send = head->send, .receive = receive};
        wasmpi_comm_post(peer, &answer, NULL, 0);
        if (receive->length) return;
    } else {
        if (data) memcpy(receive->bytes, data, receive->length);
        else wasmpi_comm_take(receive->bytes, receive->length);
        give_back(peer, eager_cost(head->context, head->length), 0);
    }
    complete(receive);
}

static bool matches(const Request *receive, const Head *head) {
    return receive->context == head->context &&
           (receive->tag == head->tag || receive->tag == MPI_ANY_TAG);
}

/* Takes the receive that was posted first among those that match. */
static Request *take_posted(int peer, const Head *head) {
    Request **named = &peers[peer].posted.first, **any = &peers[MPI_ANY_SOURCE].posted.first;
    while (*named && !matches(*named, head)) named = &(*named)->next;
    while (*any && !matches(*any, head)) any = &(*any)->next;
    Request **link = *any && (!*named || (*any)->order < (*named)->order) ? any : named;
    Request *receive = *link;
    if (receive) UNLINK(peers[receive->peer].posted, link);
    return receive;
}

/* The link to the message that arrived first among those that match, or null. */
static Message **find_unexpected(const Request *receive) {
    bool is_any = receive->peer == MPI_ANY_SOURCE;
    int first = is_any ? 0 : receive->peer, end = is_any ? world.all->size : first + 1;
    Message **found = NULL;
    for (int peer = first; unexpected_count && peer < end; peer++) {
        Message **link = &peers[peer].unexpected.first;
        while (*link && !matches(receive, &(*link)->head)) link = &(*link)->next;
        if (*link && (!found || (*link)->order < (*found)->order)) found = link;
    }
    return found;
}

static Message *take_unexpected(Message **link) {
    Message *message = *link;
    UNLINK(peers[message->peer].unexpected, link);
    unexpected_count--;
    return message;
}

static void deliver(Message *message, Request *receive) {
    match(receive, message->peer, &message->head, message->data);
    discard(message);
}

/* `body` is null if the host holds it. */
static void arrive(int peer, const Head *head, const char *body, size_t body_bytes) {
    Request *receive = take_posted(peer, head);
    if (receive && (body || body_bytes <= size_of(receive->buffer)))
        return match(receive, peer, head, body);
    Message *message = allocate(sizeof *message + body_bytes);
    *message = (Message){MESSAGE, .order = next_order++, .peer = peer, .head = *head};
    if (body) memcpy(message->data, body, body_bytes);
    else wasmpi_comm_take(message->data, body_bytes);
    if (receive) return deliver(message, receive);
    PUSH(peers[peer].unexpected, message);
    unexpected_count++;
}

static void send_pieces(int to) {
    Peer *peer = &peers[to];
    for (Request *send; (send = peer->accepted.first);) {
        while (send->moved < send->length) {
            int bytes = (int)MIN(send->length - send->moved, PIECE_BYTES);
            if (bytes > peer->piece_credit) return;
            Head head = {PIECE, .receive = send->counterpart};
            wasmpi_comm_post(to, &head, send->bytes + send->moved, bytes);
            peer->piece_credit -= bytes;
            send->moved += bytes;
        }
        UNLINK(peer->accepted, &peer->accepted.first);
        complete(send);
    }
}

/* Acts on one packet, and gives false if there was none. A `patient` call waits a moment for one. */
static bool progress(bool patient) {
    struct {
        wasmpi_packet packet;
        char body[SHORT_BODY];
    } next;
    if (!wasmpi_comm_next(patient, &next.packet, sizeof next.body)) return false;
    int from = (int)next.packet.from;
    size_t bytes = next.packet.len;
    const char *body = bytes <= sizeof next.body ? next.body : NULL;
    Head head;
    memcpy(&head, next.packet.head, sizeof head);
    switch (head.kind) {
    case EAGER:
    case OFFER:
        arrive(from, &head, body, bytes);
        break;
    case ACCEPT:
        head.send->counterpart = head.receive;
        head.send->length = head.length;
        PUSH(peers[from].accepted, head.send);
        send_pieces(from);
        break;
    case PIECE:
        if (body) memcpy(head.receive->bytes + head.receive->moved, body, bytes);
        else wasmpi_comm_take(head.receive->bytes + head.receive->moved, bytes);
        give_back(from, 0, (int)bytes);
        if ((head.receive->moved += bytes) == head.receive->length) complete(head.receive);
        break;
    case CREDIT:
        peers[from].eager_credit += head.eager_credit;
        peers[from].piece_credit += head.piece_credit;
        send_pieces(from);
    }
    return true;
}

/* Acts on what has arrived. It is bounded, since a sender may be as fast as this rank. */
static void catch_up(void) {
    for (int packets = 0; packets < 256 && progress(false); packets++) {}
}

static void reset(Request *request) {
    request->is_started = true;
    request->is_complete = request->owns_bytes = false;
    request->awaited = MPI_PROC_NULL;
    request->length = request->moved = request->offered = 0;
    request->status = status_of(MPI_PROC_NULL, MPI_ANY_TAG, 0);
}

static void start_receive(Request *receive) {
    Message **link = find_unexpected(receive);
    if (link) return deliver(take_unexpected(link), receive);
    receive->order = next_order++;
    await(receive, receive->peer);
    PUSH(peers[receive->peer].posted, receive);
}

static void start_send(Request *send) {
    Peer *peer = &peers[send->peer];
    size_t length = size_of(send->buffer);
    bool is_short = length <= EAGER_BYTES && send->mode != SYNCHRONOUS_SEND;
    int cost = is_short ? eager_cost(send->context, length) : 0;
    if (cost > peer->eager_credit) catch_up();
    bool is_eager = is_short && cost <= peer->eager_credit;
    take_room(send, length, send->mode == BUFFERED_SEND && !is_eager);
    if (send->owns_bytes) pack(send->buffer, send->bytes);
    Head head = {is_eager ? EAGER : OFFER,
                 {{send->context, send->tag, send->comm->local->rank, length, send->call, send}}};
    wasmpi_comm_post(send->peer, &head, is_eager ? send->bytes : NULL, is_eager ? length : 0);
    if (!is_eager) return await(send, send->peer);
    peer->eager_credit -= cost;
    complete(send);
}

static Request *lasting_copy(const Request *request) {
    retain_type(request->buffer.type);
    request->comm->references++;
    return duplicate(request, sizeof *request);
}

/* The copies of buffered sends that have yet to be received. */
static Request *buffered;

static void start(Request *request) {
    reset(request);
    if (request->peer == MPI_PROC_NULL) return complete(request);
    if (request->mode == RECEIVE) return start_receive(request);
    if (request->mode != BUFFERED_SEND) return start_send(request);
    Request *copy = lasting_copy(request);
    copy->is_abandoned = true;
    if ((copy->next_buffered = buffered)) buffered->link_to_buffered = &copy->next_buffered;
    *(copy->link_to_buffered = &buffered) = copy;
    start_send(copy);
    complete(request);
}

static void cancel_receive(Request *receive) {
    Request **link = &peers[receive->peer].posted.first;
    while (*link && *link != receive) link = &(*link)->next;
    if (!*link) return;
    UNLINK(peers[receive->peer].posted, link);
    IS_CANCELLED(&receive->status) = true;
    complete(receive);
}

static const char *name_of_comm(const Comm *comm) {
    return *comm->name ? comm->name : "a communicator without a name";
}

/* Says what the program waits for, for the report of a deadlock. */
static int describe_wait(char *text, size_t room, const Request *request) {
    const char *comm = name_of_comm(request->comm);
    if (is_collective(request->context))
        return snprintf(text, room, "waits in %s on %s", current.name, comm);
    char what[64], peer[24] = "any rank", tag[24] = "any tag";
    if (request->peer != MPI_ANY_SOURCE) sprintf(peer, "rank %d", request->peer);
    if (request->tag != MPI_ANY_TAG) sprintf(tag, "tag %d", request->tag);
    if (request->mode == RECEIVE) sprintf(what, "a message from %s", peer);
    else sprintf(what, "%s to receive %zu bytes", peer, request->length);
    bool is_own = request->call == current.name;
    return snprintf(text, room, "waits in %s%s%s for %s with %s on %s", current.name,
                    is_own ? "" : " after ", is_own ? "" : request->call, what, tag, comm);
}

/* Waits for a packet, on behalf of a request that is not complete. */
static void advance(const Request *request) {
    if (progress(true)) return;
    /* Any request may have this rank send something, so the host is told of them all. */
    uint32_t *awaited = allocate(world.all->size * sizeof *awaited), count = 0;
    for (int peer = 0; peer < world.all->size; peer++)
        if (peers[peer].waiting || peers[MPI_ANY_SOURCE].waiting) awaited[count++] = peer;
    char doing[400];
    describe_wait(doing, sizeof doing, request);
    /* The wait may be this rank's end. */
    fflush(NULL);
    wasmpi_comm_await(awaited, count, doing, strlen(doing));
    free(awaited);
}

/* Waits until no buffered send needs this rank any more. */
static void finish_buffered_sends(void) {
    while (buffered) advance(buffered);
    for (int peer = 0; peer < world.all->size; peer++) wasmpi_comm_flush(peer);
}

static void wait_for(const Request *request) {
    while (!request->is_complete) advance(request);
    /* The program may compute for hours now, and the receiver should not have to wait for that. */
    if (request->mode != RECEIVE && request->length > SELF_MOVING_BYTES)
        wasmpi_comm_flush(request->peer);
}
