/* MPI for C and C++ programs that `wasmpi cc` builds. docs/c.md says what works.
 *
 * Its types and constants are those of the MPI 5.0 standard ABI. */
#ifndef WASMPI_MPI_H
#define WASMPI_MPI_H

#include <stddef.h>
#include <stdint.h>
/* Other MPIs bring this in by the way, and programs have come to rely on it. */
#include <time.h>

#ifdef __cplusplus
extern "C" {
#endif

#define MPI_VERSION 5
#define MPI_SUBVERSION 0

typedef intptr_t MPI_Aint;
typedef int64_t MPI_Offset;
typedef int64_t MPI_Count;
typedef int MPI_Fint;

typedef struct {
    int MPI_SOURCE, MPI_TAG, MPI_ERROR, MPI_internal[5];
} MPI_Status;

typedef struct MPI_ABI_Comm *MPI_Comm;
typedef struct MPI_ABI_Datatype *MPI_Datatype;
typedef struct MPI_ABI_Errhandler *MPI_Errhandler;
typedef struct MPI_ABI_File *MPI_File;
typedef struct MPI_ABI_Group *MPI_Group;
typedef struct MPI_ABI_Info *MPI_Info;
typedef struct MPI_ABI_Message *MPI_Message;
typedef struct MPI_ABI_Op *MPI_Op;
typedef struct MPI_ABI_Request *MPI_Request;
typedef struct MPI_ABI_Session *MPI_Session;
typedef struct MPI_ABI_Win *MPI_Win;

#include "mpi/constants.h"

typedef void MPI_User_function(void *, void *, int *, MPI_Datatype *);
typedef void MPI_User_function_c(void *, void *, MPI_Count *, MPI_Datatype *);
typedef int MPI_Grequest_query_function(void *, MPI_Status *);
typedef int MPI_Grequest_free_function(void *);
typedef int MPI_Grequest_cancel_function(void *, int);
typedef int MPI_Datarep_extent_function(MPI_Datatype, MPI_Aint *, void *);
typedef int MPI_Datarep_conversion_function(void *, MPI_Datatype, int, void *, MPI_Offset, void *);
typedef int MPI_Datarep_conversion_function_c(void *, MPI_Datatype, MPI_Count, void *, MPI_Offset,
                                              void *);
#define MPI_CONVERSION_FN_NULL ((MPI_Datarep_conversion_function *)0)
#define MPI_CONVERSION_FN_NULL_C ((MPI_Datarep_conversion_function_c *)0)

#define WASMPI_HANDLER_(kind)                                                \
    typedef void MPI_##kind##_errhandler_function(MPI_##kind *, int *, ...); \
    typedef MPI_##kind##_errhandler_function MPI_##kind##_errhandler_fn;
WASMPI_HANDLER_(Comm)
WASMPI_HANDLER_(File)
WASMPI_HANDLER_(Session)
WASMPI_HANDLER_(Win)
typedef MPI_Comm_errhandler_function MPI_Handler_function;

#define WASMPI_CALLBACKS_(kind, handle)                                                      \
    typedef int MPI_##kind##_copy_attr_function(handle, int, void *, void *, void *, int *); \
    typedef int MPI_##kind##_delete_attr_function(handle, int, void *, void *);
WASMPI_CALLBACKS_(Comm, MPI_Comm)
WASMPI_CALLBACKS_(Type, MPI_Datatype)
WASMPI_CALLBACKS_(Win, MPI_Win)
typedef MPI_Comm_copy_attr_function MPI_Copy_function;
typedef MPI_Comm_delete_attr_function MPI_Delete_function;

/* The ABI has 1 for this, which in WebAssembly may be the address of a program's own function. */
MPI_Comm_copy_attr_function wasmpi_copy_attribute;
#define MPI_COMM_DUP_FN wasmpi_copy_attribute
#define MPI_TYPE_DUP_FN ((MPI_Type_copy_attr_function *)wasmpi_copy_attribute)
#define MPI_WIN_DUP_FN ((MPI_Win_copy_attr_function *)wasmpi_copy_attribute)
#define MPI_DUP_FN MPI_COMM_DUP_FN
#define MPI_COMM_NULL_COPY_FN ((MPI_Comm_copy_attr_function *)0)
#define MPI_TYPE_NULL_COPY_FN ((MPI_Type_copy_attr_function *)0)
#define MPI_WIN_NULL_COPY_FN ((MPI_Win_copy_attr_function *)0)
#define MPI_NULL_COPY_FN MPI_COMM_NULL_COPY_FN
#define MPI_COMM_NULL_DELETE_FN ((MPI_Comm_delete_attr_function *)0)
#define MPI_TYPE_NULL_DELETE_FN ((MPI_Type_delete_attr_function *)0)
#define MPI_WIN_NULL_DELETE_FN ((MPI_Win_delete_attr_function *)0)
#define MPI_NULL_DELETE_FN MPI_COMM_NULL_DELETE_FN

/* The tool interface, which is only declared. */
typedef struct MPI_T_enum_t *MPI_T_enum;
typedef struct MPI_T_cvar_handle_t *MPI_T_cvar_handle;
typedef struct MPI_T_pvar_handle_t *MPI_T_pvar_handle;
typedef struct MPI_T_pvar_session_t *MPI_T_pvar_session;
typedef struct MPI_T_event_instance_t *MPI_T_event_instance;
typedef struct MPI_T_event_registration_t *MPI_T_event_registration;
typedef int MPI_T_cb_safety;
typedef int MPI_T_source_order;
typedef void MPI_T_event_cb_function(MPI_T_event_instance, MPI_T_event_registration,
                                     MPI_T_cb_safety, void *);
typedef void MPI_T_event_free_cb_function(MPI_T_event_registration, MPI_T_cb_safety, void *);
typedef void MPI_T_event_dropped_cb_function(MPI_Count, MPI_T_event_registration, int,
                                             MPI_T_cb_safety, void *);
#define MPI_T_ENUM_NULL ((MPI_T_enum)0)
#define MPI_T_CVAR_HANDLE_NULL ((MPI_T_cvar_handle)0)
#define MPI_T_PVAR_HANDLE_NULL ((MPI_T_pvar_handle)0)
#define MPI_T_PVAR_ALL_HANDLES ((MPI_T_pvar_handle)1)
#define MPI_T_PVAR_SESSION_NULL ((MPI_T_pvar_session)0)

#define WASMPI_FUNCTION(result, name, parameters) \
    result MPI_##name parameters;                 \
    result PMPI_##name parameters;
#include "mpi/absent.h"
#include "mpi/present.h"
#undef WASMPI_FUNCTION

/* `long` has 32 bits here, so a buffer and a datatype that agree natively may not. These have the
 * compiler warn of that. */
#define WASMPI_TAG_(name, type, handle)           \
    static const int wasmpi_tag_##name##_         \
        __attribute__((unused, type_tag_for_datatype(mpi, type))) = handle;
WASMPI_TAG_(long, long, 0x20a)
WASMPI_TAG_(long_long, long long, 0x20b)
WASMPI_TAG_(unsigned_long, unsigned long, 0x20e)
WASMPI_TAG_(unsigned_long_long, unsigned long long, 0x20f)
WASMPI_TAG_(int64, int64_t, 0x258)
WASMPI_TAG_(uint64, uint64_t, 0x259)

#define WASMPI_TYPED_(name, buffer, datatype) \
    __typeof__(MPI_##name) MPI_##name __attribute__((pointer_with_type_tag(mpi, buffer, datatype)));
WASMPI_TYPED_(Send, 1, 3)
WASMPI_TYPED_(Ssend, 1, 3)
WASMPI_TYPED_(Isend, 1, 3)
WASMPI_TYPED_(Recv, 1, 3)
WASMPI_TYPED_(Irecv, 1, 3)
WASMPI_TYPED_(Sendrecv, 1, 3)
WASMPI_TYPED_(Bcast, 1, 3)
WASMPI_TYPED_(Gather, 1, 3)
WASMPI_TYPED_(Gatherv, 1, 3)
WASMPI_TYPED_(Scatter, 1, 3)
WASMPI_TYPED_(Allgather, 1, 3)
WASMPI_TYPED_(Allgatherv, 1, 3)
WASMPI_TYPED_(Alltoall, 1, 3)
WASMPI_TYPED_(Reduce, 2, 4)
WASMPI_TYPED_(Allreduce, 2, 4)
WASMPI_TYPED_(Scan, 2, 4)
WASMPI_TYPED_(Exscan, 2, 4)

#ifdef __cplusplus
}
#endif

#endif
