/* Sets of hints. A program can keep them, and the library acts on none. */

typedef struct {
    char *key, *value;
} Hint;

typedef struct {
    Kind kind;
    int count;
    Hint *hints;
} Info;

#define ENTER_INFO(name, handle)                                           \
    ENTER();                                                               \
    static Info none = {INFO};                                             \
    Info *name = (handle) == MPI_INFO_ENV ? &none : (Info *)(handle);      \
    REQUIRE(is_a(INFO, name), MPI_ERR_INFO, "the info object is not valid")

static Hint *find_hint(Info *info, const char *key) {
    for (int i = 0; i < info->count; i++)
        if (!strcmp(info->hints[i].key, key)) return &info->hints[i];
    return NULL;
}

int PMPI_Info_create(MPI_Info *info) {
    *info = duplicate(&(Info){INFO}, sizeof(Info));
    return MPI_SUCCESS;
}

int PMPI_Info_set(MPI_Info handle, const char *key, const char *value) {
    ENTER_INFO(info, handle);
    REQUIRE(strlen(key) < MPI_MAX_INFO_KEY, MPI_ERR_INFO_KEY, "the key is too long");
    Hint *hint = find_hint(info, key);
    if (!hint) {
        info->hints = realloc(info->hints, (info->count + 1) * sizeof *hint);
        *(hint = &info->hints[info->count++]) = (Hint){strdup(key)};
    }
    free(hint->value);
    hint->value = strdup(value);
    return MPI_SUCCESS;
}

int PMPI_Info_get(MPI_Info handle, const char *key, int room, char *value, int *flag) {
    ENTER_INFO(info, handle);
    NOT_NEGATIVE(room);
    Hint *hint = find_hint(info, key);
    if ((*flag = hint != NULL)) sprintf(value, "%.*s", room, hint->value);
    return MPI_SUCCESS;
}

int PMPI_Info_get_valuelen(MPI_Info handle, const char *key, int *length, int *flag) {
    ENTER_INFO(info, handle);
    Hint *hint = find_hint(info, key);
    if ((*flag = hint != NULL)) *length = (int)strlen(hint->value);
    return MPI_SUCCESS;
}

int PMPI_Info_get_nkeys(MPI_Info handle, int *count) {
    ENTER_INFO(info, handle);
    *count = info->count;
    return MPI_SUCCESS;
}

int PMPI_Info_get_nthkey(MPI_Info handle, int position, char *key) {
    ENTER_INFO(info, handle);
    REQUIRE(position >= 0 && position < info->count, MPI_ERR_ARG, "there is no key %d", position);
    strcpy(key, info->hints[position].key);
    return MPI_SUCCESS;
}

int PMPI_Info_delete(MPI_Info handle, const char *key) {
    ENTER_INFO(info, handle);
    Hint *hint = find_hint(info, key);
    REQUIRE(hint, MPI_ERR_INFO_NOKEY, "there is no key `%s`", key);
    free(hint->key);
    free(hint->value);
    memmove(hint, hint + 1, (info->hints + --info->count - hint) * sizeof *hint);
    return MPI_SUCCESS;
}

int PMPI_Info_dup(MPI_Info handle, MPI_Info *copy) {
    ENTER_INFO(info, handle);
    PMPI_Info_create(copy);
    for (int i = 0; i < info->count; i++)
        TRY(PMPI_Info_set(*copy, info->hints[i].key, info->hints[i].value));
    return MPI_SUCCESS;
}

int PMPI_Info_free(MPI_Info *handle) {
    ENTER();
    Info *info = (Info *)*handle;
    REQUIRE(is_a(INFO, info), MPI_ERR_INFO, "the info object is not valid");
    while (info->count) TRY(PMPI_Info_delete(*handle, info->hints[0].key));
    free(info->hints);
    discard(info);
    *handle = MPI_INFO_NULL;
    return MPI_SUCCESS;
}
