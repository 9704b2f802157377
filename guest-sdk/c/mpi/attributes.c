/* Values that a program attaches to communicators and datatypes. */

enum { FIRST_KEY = 1000 };

typedef struct {
    Kind owner;
    /* The program's handle, and each attribute. At 0 the key can be given out again. */
    int references;
    bool is_freed;
    /* Handles of every kind are pointers, so one type of callback serves all. */
    MPI_Comm_copy_attr_function *copy;
    MPI_Comm_delete_attr_function *delete;
    void *state;
} Key;

static Key *keys;
static int key_count;

static Key *key_at(int key) { return &keys[key - FIRST_KEY]; }

int wasmpi_copy_attribute(MPI_Comm comm, int key, void *state, void *value, void *copy, int *flag) {
    *(void **)copy = value;
    *flag = true;
    return MPI_SUCCESS;
}

static int create_key(Kind owner, void *copy, void *delete, int *key, void *state) {
    int free_place = 0;
    while (free_place < key_count && keys[free_place].references) free_place++;
    if (free_place == key_count) keys = realloc(keys, ++key_count * sizeof *keys);
    keys[free_place] = (Key){owner, 1, false, copy, delete, state};
    *key = FIRST_KEY + free_place;
    return MPI_SUCCESS;
}

static int check_key(Kind owner, int key) {
    bool exists = key >= FIRST_KEY && key - FIRST_KEY < key_count && key_at(key)->references;
    REQUIRE(exists && key_at(key)->owner == owner, MPI_ERR_KEYVAL, "%d is no key for it", key);
    return MPI_SUCCESS;
}

static int free_key(Kind owner, int *key) {
    TRY(check_key(owner, *key));
    key_at(*key)->references -= !key_at(*key)->is_freed;
    key_at(*key)->is_freed = true;
    *key = MPI_KEYVAL_INVALID;
    return MPI_SUCCESS;
}

static Attribute **link_to(Attribute **list, int key) {
    while (*list && (*list)->key != key) list = &(*list)->next;
    return list;
}

static int delete_attribute(Kind owner, void *handle, Attribute **list, int key) {
    TRY(check_key(owner, key));
    Attribute *attribute = *link_to(list, key);
    if (!attribute) return MPI_SUCCESS;
    Key callbacks = *key_at(key);
    __typeof__(current) call = current;
    int error = callbacks.delete ? callbacks.delete(handle, key, attribute->value, callbacks.state) : 0;
    current = call;
    REQUIRE(!error, error, "the program's function to delete attribute %d has failed", key);
    /* The callback may have changed the list. */
    Attribute **link = link_to(list, key);
    if ((attribute = *link)) {
        *link = attribute->next;
        free(attribute);
        key_at(key)->references--;
    }
    return MPI_SUCCESS;
}

/* Deletes them with the newest first, as MPI_Finalize must. */
static int delete_attributes(Kind owner, void *handle, Attribute **list) {
    while (*list) TRY(delete_attribute(owner, handle, list, (*list)->key));
    return MPI_SUCCESS;
}

static void insert_attribute(Attribute **link, int key, void *value) {
    *link = duplicate(&(Attribute){*link, key, value}, sizeof(Attribute));
    key_at(key)->references++;
}

static int set_attribute(Kind owner, void *handle, Attribute **list, int key, void *value) {
    TRY(delete_attribute(owner, handle, list, key));
    insert_attribute(list, key, value);
    return MPI_SUCCESS;
}

static int get_attribute(Kind owner, Attribute *list, int key, void *value, int *flag) {
    TRY(check_key(owner, key));
    Attribute *attribute = *link_to(&list, key);
    if ((*flag = attribute != NULL)) *(void **)value = attribute->value;
    return MPI_SUCCESS;
}

static int copy_attributes(void *handle, const Attribute *from, Attribute **to) {
    __typeof__(current) call = current;
    for (; from; from = from->next) {
        Key key = *key_at(from->key);
        void *copy;
        int is_copied = false;
        int error = key.copy ? key.copy(handle, from->key, key.state, from->value, &copy, &is_copied) : 0;
        current = call;
        REQUIRE(!error, error, "the program's function to copy attribute %d has failed", from->key);
        if (is_copied) {
            insert_attribute(to, from->key, copy);
            to = &(*to)->next;
        }
    }
    return MPI_SUCCESS;
}

int PMPI_Comm_create_keyval(MPI_Comm_copy_attr_function *copy,
                            MPI_Comm_delete_attr_function *delete, int *key, void *state) {
    return create_key(COMM, copy, delete, key, state);
}

int PMPI_Type_create_keyval(MPI_Type_copy_attr_function *copy,
                            MPI_Type_delete_attr_function *delete, int *key, void *state) {
    return create_key(TYPE, copy, delete, key, state);
}

int PMPI_Comm_free_keyval(int *key) {
    ENTER();
    return free_key(COMM, key);
}

int PMPI_Type_free_keyval(int *key) {
    ENTER();
    return free_key(TYPE, key);
}

int PMPI_Comm_set_attr(MPI_Comm handle, int key, void *value) {
    ENTER_COMM(comm, handle);
    return set_attribute(COMM, handle, &comm->attributes, key, value);
}

int PMPI_Comm_get_attr(MPI_Comm handle, int key, void *value, int *flag) {
    ENTER_COMM(comm, handle);
    if (key < MPI_TAG_UB || key > MPI_UNIVERSE_SIZE)
        return get_attribute(COMM, comm->attributes, key, value, flag);
    static int predefined[] = {
        [MPI_TAG_UB - MPI_TAG_UB] = INT_MAX,
        [MPI_IO - MPI_TAG_UB] = MPI_ANY_SOURCE,
        [MPI_HOST - MPI_TAG_UB] = MPI_PROC_NULL,
        [MPI_LASTUSEDCODE - MPI_TAG_UB] = MPI_ERR_LASTCODE,
        [MPI_UNIVERSE_SIZE - MPI_TAG_UB] = 0,
    };
    predefined[MPI_UNIVERSE_SIZE - MPI_TAG_UB] = world.all->size;
    *(int **)value = &predefined[key - MPI_TAG_UB];
    *flag = true;
    return MPI_SUCCESS;
}

int PMPI_Comm_delete_attr(MPI_Comm handle, int key) {
    ENTER_COMM(comm, handle);
    return delete_attribute(COMM, handle, &comm->attributes, key);
}

SYNONYM(Keyval_create, Comm_create_keyval);
SYNONYM(Keyval_free, Comm_free_keyval);
SYNONYM(Attr_put, Comm_set_attr);
SYNONYM(Attr_get, Comm_get_attr);
SYNONYM(Attr_delete, Comm_delete_attr);
