/* The MPI functions that a program may name, and that end it if it calls them.
 * Whoever includes this defines WASMPI_FUNCTION. */
#define F WASMPI_FUNCTION

F(int, Abi_get_fortran_booleans, (int, void *, void *, int *))
F(int, Abi_get_fortran_info, (MPI_Info *))
F(int, Abi_get_info, (MPI_Info *))
F(int, Abi_get_version, (int *, int *))
F(int, Abi_set_fortran_booleans, (int, void *, void *))
F(int, Abi_set_fortran_info, (MPI_Info))
F(int, Accumulate, (const void *, int, MPI_Datatype, int, MPI_Aint, int, MPI_Datatype, MPI_Op,
    MPI_Win))
F(int, Accumulate_c, (const void *, MPI_Count, MPI_Datatype, int, MPI_Aint, MPI_Count, MPI_Datatype,
    MPI_Op, MPI_Win))
F(int, Add_error_class, (int *))
F(int, Add_error_code, (int, int *))
F(int, Add_error_string, (int, const char *))
F(int, Allgather_c, (const void *, MPI_Count, MPI_Datatype, void *, MPI_Count, MPI_Datatype,
    MPI_Comm))
F(int, Allgather_init, (const void *, int, MPI_Datatype, void *, int, MPI_Datatype, MPI_Comm,
    MPI_Info, MPI_Request *))
F(int, Allgather_init_c, (const void *, MPI_Count, MPI_Datatype, void *, MPI_Count, MPI_Datatype,
    MPI_Comm, MPI_Info, MPI_Request *))
F(int, Allgatherv_c, (const void *, MPI_Count, MPI_Datatype, void *, const MPI_Count *,
    const MPI_Aint *, MPI_Datatype, MPI_Comm))
F(int, Allgatherv_init, (const void *, int, MPI_Datatype, void *, const int *, const int *,
    MPI_Datatype, MPI_Comm, MPI_Info, MPI_Request *))
F(int, Allgatherv_init_c, (const void *, MPI_Count, MPI_Datatype, void *, const MPI_Count *,
    const MPI_Aint *, MPI_Datatype, MPI_Comm, MPI_Info, MPI_Request *))
F(int, Allreduce_c, (const void *, void *, MPI_Count, MPI_Datatype, MPI_Op, MPI_Comm))
F(int, Allreduce_init, (const void *, void *, int, MPI_Datatype, MPI_Op, MPI_Comm, MPI_Info,
    MPI_Request *))
F(int, Allreduce_init_c, (const void *, void *, MPI_Count, MPI_Datatype, MPI_Op, MPI_Comm, MPI_Info,
    MPI_Request *))
F(int, Alltoall_c, (const void *, MPI_Count, MPI_Datatype, void *, MPI_Count, MPI_Datatype,
    MPI_Comm))
F(int, Alltoall_init, (const void *, int, MPI_Datatype, void *, int, MPI_Datatype, MPI_Comm,
    MPI_Info, MPI_Request *))
F(int, Alltoall_init_c, (const void *, MPI_Count, MPI_Datatype, void *, MPI_Count, MPI_Datatype,
    MPI_Comm, MPI_Info, MPI_Request *))
F(int, Alltoallv_c, (const void *, const MPI_Count *, const MPI_Aint *, MPI_Datatype, void *,
    const MPI_Count *, const MPI_Aint *, MPI_Datatype, MPI_Comm))
F(int, Alltoallv_init, (const void *, const int *, const int *, MPI_Datatype, void *, const int *,
    const int *, MPI_Datatype, MPI_Comm, MPI_Info, MPI_Request *))
F(int, Alltoallv_init_c, (const void *, const MPI_Count *, const MPI_Aint *, MPI_Datatype, void *,
    const MPI_Count *, const MPI_Aint *, MPI_Datatype, MPI_Comm, MPI_Info, MPI_Request *))
F(int, Alltoallw_c, (const void *, const MPI_Count *, const MPI_Aint *, const MPI_Datatype *,
    void *, const MPI_Count *, const MPI_Aint *, const MPI_Datatype *, MPI_Comm))
F(int, Alltoallw_init, (const void *, const int *, const int *, const MPI_Datatype *, void *,
    const int *, const int *, const MPI_Datatype *, MPI_Comm, MPI_Info, MPI_Request *))
F(int, Alltoallw_init_c, (const void *, const MPI_Count *, const MPI_Aint *, const MPI_Datatype *,
    void *, const MPI_Count *, const MPI_Aint *, const MPI_Datatype *, MPI_Comm, MPI_Info,
    MPI_Request *))
F(int, Barrier_init, (MPI_Comm, MPI_Info, MPI_Request *))
F(int, Bcast_c, (void *, MPI_Count, MPI_Datatype, int, MPI_Comm))
F(int, Bcast_init, (void *, int, MPI_Datatype, int, MPI_Comm, MPI_Info, MPI_Request *))
F(int, Bcast_init_c, (void *, MPI_Count, MPI_Datatype, int, MPI_Comm, MPI_Info, MPI_Request *))
F(int, Bsend_c, (const void *, MPI_Count, MPI_Datatype, int, int, MPI_Comm))
F(int, Bsend_init_c, (const void *, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Request *))
F(int, Buffer_attach_c, (void *, MPI_Count))
F(int, Buffer_detach_c, (void *, MPI_Count *))
F(int, Buffer_flush, (void))
F(int, Buffer_iflush, (MPI_Request *))
F(int, Close_port, (const char *))
F(int, Comm_accept, (const char *, MPI_Info, int, MPI_Comm, MPI_Comm *))
F(int, Comm_attach_buffer, (MPI_Comm, void *, int))
F(int, Comm_attach_buffer_c, (MPI_Comm, void *, MPI_Count))
F(int, Comm_connect, (const char *, MPI_Info, int, MPI_Comm, MPI_Comm *))
F(int, Comm_create_from_group, (MPI_Group, const char *, MPI_Info, MPI_Errhandler, MPI_Comm *))
F(int, Comm_detach_buffer, (MPI_Comm, void *, int *))
F(int, Comm_detach_buffer_c, (MPI_Comm, void *, MPI_Count *))
F(int, Comm_disconnect, (MPI_Comm *))
F(int, Comm_flush_buffer, (MPI_Comm))
F(MPI_Comm, Comm_fromint, (int))
F(int, Comm_idup, (MPI_Comm, MPI_Comm *, MPI_Request *))
F(int, Comm_idup_with_info, (MPI_Comm, MPI_Info, MPI_Comm *, MPI_Request *))
F(int, Comm_iflush_buffer, (MPI_Comm, MPI_Request *))
F(int, Comm_join, (int, MPI_Comm *))
F(int, Comm_spawn, (const char *, char **, int, MPI_Info, int, MPI_Comm, MPI_Comm *, int *))
F(int, Comm_spawn_multiple, (int, char **, char ***, const int *, const MPI_Info *, int, MPI_Comm,
    MPI_Comm *, int *))
F(int, Comm_toint, (MPI_Comm))
F(int, Compare_and_swap, (const void *, const void *, void *, MPI_Datatype, int, MPI_Aint, MPI_Win))
F(int, Dist_graph_create, (MPI_Comm, int, const int *, const int *, const int *, const int *,
    MPI_Info, int, MPI_Comm *))
F(int, Dist_graph_create_adjacent, (MPI_Comm, int, const int *, const int *, int, const int *,
    const int *, MPI_Info, int, MPI_Comm *))
F(int, Dist_graph_neighbors, (MPI_Comm, int, int *, int *, int, int *, int *))
F(int, Dist_graph_neighbors_count, (MPI_Comm, int *, int *, int *))
F(MPI_Errhandler, Errhandler_fromint, (int))
F(int, Errhandler_toint, (MPI_Errhandler))
F(int, Exscan_c, (const void *, void *, MPI_Count, MPI_Datatype, MPI_Op, MPI_Comm))
F(int, Exscan_init, (const void *, void *, int, MPI_Datatype, MPI_Op, MPI_Comm, MPI_Info,
    MPI_Request *))
F(int, Exscan_init_c, (const void *, void *, MPI_Count, MPI_Datatype, MPI_Op, MPI_Comm, MPI_Info,
    MPI_Request *))
F(int, Fetch_and_op, (const void *, void *, MPI_Datatype, int, MPI_Aint, MPI_Op, MPI_Win))
F(int, File_call_errhandler, (MPI_File, int))
F(int, File_close, (MPI_File *))
F(int, File_create_errhandler, (MPI_File_errhandler_function *, MPI_Errhandler *))
F(int, File_delete, (const char *, MPI_Info))
F(MPI_File, File_fromint, (int))
F(int, File_get_amode, (MPI_File, int *))
F(int, File_get_atomicity, (MPI_File, int *))
F(int, File_get_byte_offset, (MPI_File, MPI_Offset, MPI_Offset *))
F(int, File_get_errhandler, (MPI_File, MPI_Errhandler *))
F(int, File_get_group, (MPI_File, MPI_Group *))
F(int, File_get_info, (MPI_File, MPI_Info *))
F(int, File_get_position, (MPI_File, MPI_Offset *))
F(int, File_get_position_shared, (MPI_File, MPI_Offset *))
F(int, File_get_size, (MPI_File, MPI_Offset *))
F(int, File_get_type_extent, (MPI_File, MPI_Datatype, MPI_Aint *))
F(int, File_get_type_extent_c, (MPI_File, MPI_Datatype, MPI_Count *))
F(int, File_get_view, (MPI_File, MPI_Offset *, MPI_Datatype *, MPI_Datatype *, char *))
F(int, File_iread, (MPI_File, void *, int, MPI_Datatype, MPI_Request *))
F(int, File_iread_all, (MPI_File, void *, int, MPI_Datatype, MPI_Request *))
F(int, File_iread_all_c, (MPI_File, void *, MPI_Count, MPI_Datatype, MPI_Request *))
F(int, File_iread_at, (MPI_File, MPI_Offset, void *, int, MPI_Datatype, MPI_Request *))
F(int, File_iread_at_all, (MPI_File, MPI_Offset, void *, int, MPI_Datatype, MPI_Request *))
F(int, File_iread_at_all_c, (MPI_File, MPI_Offset, void *, MPI_Count, MPI_Datatype, MPI_Request *))
F(int, File_iread_at_c, (MPI_File, MPI_Offset, void *, MPI_Count, MPI_Datatype, MPI_Request *))
F(int, File_iread_c, (MPI_File, void *, MPI_Count, MPI_Datatype, MPI_Request *))
F(int, File_iread_shared, (MPI_File, void *, int, MPI_Datatype, MPI_Request *))
F(int, File_iread_shared_c, (MPI_File, void *, MPI_Count, MPI_Datatype, MPI_Request *))
F(int, File_iwrite, (MPI_File, const void *, int, MPI_Datatype, MPI_Request *))
F(int, File_iwrite_all, (MPI_File, const void *, int, MPI_Datatype, MPI_Request *))
F(int, File_iwrite_all_c, (MPI_File, const void *, MPI_Count, MPI_Datatype, MPI_Request *))
F(int, File_iwrite_at, (MPI_File, MPI_Offset, const void *, int, MPI_Datatype, MPI_Request *))
F(int, File_iwrite_at_all, (MPI_File, MPI_Offset, const void *, int, MPI_Datatype, MPI_Request *))
F(int, File_iwrite_at_all_c, (MPI_File, MPI_Offset, const void *, MPI_Count, MPI_Datatype,
    MPI_Request *))
F(int, File_iwrite_at_c, (MPI_File, MPI_Offset, const void *, MPI_Count, MPI_Datatype,
    MPI_Request *))
F(int, File_iwrite_c, (MPI_File, const void *, MPI_Count, MPI_Datatype, MPI_Request *))
F(int, File_iwrite_shared, (MPI_File, const void *, int, MPI_Datatype, MPI_Request *))
F(int, File_iwrite_shared_c, (MPI_File, const void *, MPI_Count, MPI_Datatype, MPI_Request *))
F(int, File_open, (MPI_Comm, const char *, int, MPI_Info, MPI_File *))
F(int, File_preallocate, (MPI_File, MPI_Offset))
F(int, File_read, (MPI_File, void *, int, MPI_Datatype, MPI_Status *))
F(int, File_read_all, (MPI_File, void *, int, MPI_Datatype, MPI_Status *))
F(int, File_read_all_begin, (MPI_File, void *, int, MPI_Datatype))
F(int, File_read_all_begin_c, (MPI_File, void *, MPI_Count, MPI_Datatype))
F(int, File_read_all_c, (MPI_File, void *, MPI_Count, MPI_Datatype, MPI_Status *))
F(int, File_read_all_end, (MPI_File, void *, MPI_Status *))
F(int, File_read_at, (MPI_File, MPI_Offset, void *, int, MPI_Datatype, MPI_Status *))
F(int, File_read_at_all, (MPI_File, MPI_Offset, void *, int, MPI_Datatype, MPI_Status *))
F(int, File_read_at_all_begin, (MPI_File, MPI_Offset, void *, int, MPI_Datatype))
F(int, File_read_at_all_begin_c, (MPI_File, MPI_Offset, void *, MPI_Count, MPI_Datatype))
F(int, File_read_at_all_c, (MPI_File, MPI_Offset, void *, MPI_Count, MPI_Datatype, MPI_Status *))
F(int, File_read_at_all_end, (MPI_File, void *, MPI_Status *))
F(int, File_read_at_c, (MPI_File, MPI_Offset, void *, MPI_Count, MPI_Datatype, MPI_Status *))
F(int, File_read_c, (MPI_File, void *, MPI_Count, MPI_Datatype, MPI_Status *))
F(int, File_read_ordered, (MPI_File, void *, int, MPI_Datatype, MPI_Status *))
F(int, File_read_ordered_begin, (MPI_File, void *, int, MPI_Datatype))
F(int, File_read_ordered_begin_c, (MPI_File, void *, MPI_Count, MPI_Datatype))
F(int, File_read_ordered_c, (MPI_File, void *, MPI_Count, MPI_Datatype, MPI_Status *))
F(int, File_read_ordered_end, (MPI_File, void *, MPI_Status *))
F(int, File_read_shared, (MPI_File, void *, int, MPI_Datatype, MPI_Status *))
F(int, File_read_shared_c, (MPI_File, void *, MPI_Count, MPI_Datatype, MPI_Status *))
F(int, File_seek, (MPI_File, MPI_Offset, int))
F(int, File_seek_shared, (MPI_File, MPI_Offset, int))
F(int, File_set_atomicity, (MPI_File, int))
F(int, File_set_errhandler, (MPI_File, MPI_Errhandler))
F(int, File_set_info, (MPI_File, MPI_Info))
F(int, File_set_size, (MPI_File, MPI_Offset))
F(int, File_set_view, (MPI_File, MPI_Offset, MPI_Datatype, MPI_Datatype, const char *, MPI_Info))
F(int, File_sync, (MPI_File))
F(int, File_toint, (MPI_File))
F(int, File_write, (MPI_File, const void *, int, MPI_Datatype, MPI_Status *))
F(int, File_write_all, (MPI_File, const void *, int, MPI_Datatype, MPI_Status *))
F(int, File_write_all_begin, (MPI_File, const void *, int, MPI_Datatype))
F(int, File_write_all_begin_c, (MPI_File, const void *, MPI_Count, MPI_Datatype))
F(int, File_write_all_c, (MPI_File, const void *, MPI_Count, MPI_Datatype, MPI_Status *))
F(int, File_write_all_end, (MPI_File, const void *, MPI_Status *))
F(int, File_write_at, (MPI_File, MPI_Offset, const void *, int, MPI_Datatype, MPI_Status *))
F(int, File_write_at_all, (MPI_File, MPI_Offset, const void *, int, MPI_Datatype, MPI_Status *))
F(int, File_write_at_all_begin, (MPI_File, MPI_Offset, const void *, int, MPI_Datatype))
F(int, File_write_at_all_begin_c, (MPI_File, MPI_Offset, const void *, MPI_Count, MPI_Datatype))
F(int, File_write_at_all_c, (MPI_File, MPI_Offset, const void *, MPI_Count, MPI_Datatype,
    MPI_Status *))
F(int, File_write_at_all_end, (MPI_File, const void *, MPI_Status *))
F(int, File_write_at_c, (MPI_File, MPI_Offset, const void *, MPI_Count, MPI_Datatype, MPI_Status *))
F(int, File_write_c, (MPI_File, const void *, MPI_Count, MPI_Datatype, MPI_Status *))
F(int, File_write_ordered, (MPI_File, const void *, int, MPI_Datatype, MPI_Status *))
F(int, File_write_ordered_begin, (MPI_File, const void *, int, MPI_Datatype))
F(int, File_write_ordered_begin_c, (MPI_File, const void *, MPI_Count, MPI_Datatype))
F(int, File_write_ordered_c, (MPI_File, const void *, MPI_Count, MPI_Datatype, MPI_Status *))
F(int, File_write_ordered_end, (MPI_File, const void *, MPI_Status *))
F(int, File_write_shared, (MPI_File, const void *, int, MPI_Datatype, MPI_Status *))
F(int, File_write_shared_c, (MPI_File, const void *, MPI_Count, MPI_Datatype, MPI_Status *))
F(int, Gather_c, (const void *, MPI_Count, MPI_Datatype, void *, MPI_Count, MPI_Datatype, int,
    MPI_Comm))
F(int, Gather_init, (const void *, int, MPI_Datatype, void *, int, MPI_Datatype, int, MPI_Comm,
    MPI_Info, MPI_Request *))
F(int, Gather_init_c, (const void *, MPI_Count, MPI_Datatype, void *, MPI_Count, MPI_Datatype, int,
    MPI_Comm, MPI_Info, MPI_Request *))
F(int, Gatherv_c, (const void *, MPI_Count, MPI_Datatype, void *, const MPI_Count *,
    const MPI_Aint *, MPI_Datatype, int, MPI_Comm))
F(int, Gatherv_init, (const void *, int, MPI_Datatype, void *, const int *, const int *,
    MPI_Datatype, int, MPI_Comm, MPI_Info, MPI_Request *))
F(int, Gatherv_init_c, (const void *, MPI_Count, MPI_Datatype, void *, const MPI_Count *,
    const MPI_Aint *, MPI_Datatype, int, MPI_Comm, MPI_Info, MPI_Request *))
F(int, Get, (void *, int, MPI_Datatype, int, MPI_Aint, int, MPI_Datatype, MPI_Win))
F(int, Get_accumulate, (const void *, int, MPI_Datatype, void *, int, MPI_Datatype, int, MPI_Aint,
    int, MPI_Datatype, MPI_Op, MPI_Win))
F(int, Get_accumulate_c, (const void *, MPI_Count, MPI_Datatype, void *, MPI_Count, MPI_Datatype,
    int, MPI_Aint, MPI_Count, MPI_Datatype, MPI_Op, MPI_Win))
F(int, Get_c, (void *, MPI_Count, MPI_Datatype, int, MPI_Aint, MPI_Count, MPI_Datatype, MPI_Win))
F(int, Get_count_c, (const MPI_Status *, MPI_Datatype, MPI_Count *))
F(int, Get_elements_c, (const MPI_Status *, MPI_Datatype, MPI_Count *))
F(int, Get_hw_resource_info, (MPI_Info *))
F(int, Graph_create, (MPI_Comm, int, const int *, const int *, int, MPI_Comm *))
F(int, Graph_get, (MPI_Comm, int, int, int *, int *))
F(int, Graph_map, (MPI_Comm, int, const int *, const int *, int *))
F(int, Graph_neighbors, (MPI_Comm, int, int, int *))
F(int, Graph_neighbors_count, (MPI_Comm, int, int *))
F(int, Graphdims_get, (MPI_Comm, int *, int *))
F(int, Grequest_complete, (MPI_Request))
F(int, Grequest_start, (MPI_Grequest_query_function *, MPI_Grequest_free_function *,
    MPI_Grequest_cancel_function *, void *, MPI_Request *))
F(int, Group_from_session_pset, (MPI_Session, const char *, MPI_Group *))
F(MPI_Group, Group_fromint, (int))
F(int, Group_toint, (MPI_Group))
F(int, Iallgather, (const void *, int, MPI_Datatype, void *, int, MPI_Datatype, MPI_Comm,
    MPI_Request *))
F(int, Iallgather_c, (const void *, MPI_Count, MPI_Datatype, void *, MPI_Count, MPI_Datatype,
    MPI_Comm, MPI_Request *))
F(int, Iallgatherv, (const void *, int, MPI_Datatype, void *, const int *, const int *,
    MPI_Datatype, MPI_Comm, MPI_Request *))
F(int, Iallgatherv_c, (const void *, MPI_Count, MPI_Datatype, void *, const MPI_Count *,
    const MPI_Aint *, MPI_Datatype, MPI_Comm, MPI_Request *))
F(int, Iallreduce, (const void *, void *, int, MPI_Datatype, MPI_Op, MPI_Comm, MPI_Request *))
F(int, Iallreduce_c, (const void *, void *, MPI_Count, MPI_Datatype, MPI_Op, MPI_Comm,
    MPI_Request *))
F(int, Ialltoall, (const void *, int, MPI_Datatype, void *, int, MPI_Datatype, MPI_Comm,
    MPI_Request *))
F(int, Ialltoall_c, (const void *, MPI_Count, MPI_Datatype, void *, MPI_Count, MPI_Datatype,
    MPI_Comm, MPI_Request *))
F(int, Ialltoallv, (const void *, const int *, const int *, MPI_Datatype, void *, const int *,
    const int *, MPI_Datatype, MPI_Comm, MPI_Request *))
F(int, Ialltoallv_c, (const void *, const MPI_Count *, const MPI_Aint *, MPI_Datatype, void *,
    const MPI_Count *, const MPI_Aint *, MPI_Datatype, MPI_Comm, MPI_Request *))
F(int, Ialltoallw, (const void *, const int *, const int *, const MPI_Datatype *, void *,
    const int *, const int *, const MPI_Datatype *, MPI_Comm, MPI_Request *))
F(int, Ialltoallw_c, (const void *, const MPI_Count *, const MPI_Aint *, const MPI_Datatype *,
    void *, const MPI_Count *, const MPI_Aint *, const MPI_Datatype *, MPI_Comm, MPI_Request *))
F(int, Ibarrier, (MPI_Comm, MPI_Request *))
F(int, Ibcast, (void *, int, MPI_Datatype, int, MPI_Comm, MPI_Request *))
F(int, Ibcast_c, (void *, MPI_Count, MPI_Datatype, int, MPI_Comm, MPI_Request *))
F(int, Ibsend_c, (const void *, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Request *))
F(int, Iexscan, (const void *, void *, int, MPI_Datatype, MPI_Op, MPI_Comm, MPI_Request *))
F(int, Iexscan_c, (const void *, void *, MPI_Count, MPI_Datatype, MPI_Op, MPI_Comm, MPI_Request *))
F(int, Igather, (const void *, int, MPI_Datatype, void *, int, MPI_Datatype, int, MPI_Comm,
    MPI_Request *))
F(int, Igather_c, (const void *, MPI_Count, MPI_Datatype, void *, MPI_Count, MPI_Datatype, int,
    MPI_Comm, MPI_Request *))
F(int, Igatherv, (const void *, int, MPI_Datatype, void *, const int *, const int *, MPI_Datatype,
    int, MPI_Comm, MPI_Request *))
F(int, Igatherv_c, (const void *, MPI_Count, MPI_Datatype, void *, const MPI_Count *,
    const MPI_Aint *, MPI_Datatype, int, MPI_Comm, MPI_Request *))
F(int, Imrecv_c, (void *, MPI_Count, MPI_Datatype, MPI_Message *, MPI_Request *))
F(int, Ineighbor_allgather, (const void *, int, MPI_Datatype, void *, int, MPI_Datatype, MPI_Comm,
    MPI_Request *))
F(int, Ineighbor_allgather_c, (const void *, MPI_Count, MPI_Datatype, void *, MPI_Count,
    MPI_Datatype, MPI_Comm, MPI_Request *))
F(int, Ineighbor_allgatherv, (const void *, int, MPI_Datatype, void *, const int *, const int *,
    MPI_Datatype, MPI_Comm, MPI_Request *))
F(int, Ineighbor_allgatherv_c, (const void *, MPI_Count, MPI_Datatype, void *, const MPI_Count *,
    const MPI_Aint *, MPI_Datatype, MPI_Comm, MPI_Request *))
F(int, Ineighbor_alltoall, (const void *, int, MPI_Datatype, void *, int, MPI_Datatype, MPI_Comm,
    MPI_Request *))
F(int, Ineighbor_alltoall_c, (const void *, MPI_Count, MPI_Datatype, void *, MPI_Count,
    MPI_Datatype, MPI_Comm, MPI_Request *))
F(int, Ineighbor_alltoallv, (const void *, const int *, const int *, MPI_Datatype, void *,
    const int *, const int *, MPI_Datatype, MPI_Comm, MPI_Request *))
F(int, Ineighbor_alltoallv_c, (const void *, const MPI_Count *, const MPI_Aint *, MPI_Datatype,
    void *, const MPI_Count *, const MPI_Aint *, MPI_Datatype, MPI_Comm, MPI_Request *))
F(int, Ineighbor_alltoallw, (const void *, const int *, const MPI_Aint *, const MPI_Datatype *,
    void *, const int *, const MPI_Aint *, const MPI_Datatype *, MPI_Comm, MPI_Request *))
F(int, Ineighbor_alltoallw_c, (const void *, const MPI_Count *, const MPI_Aint *,
    const MPI_Datatype *, void *, const MPI_Count *, const MPI_Aint *, const MPI_Datatype *,
    MPI_Comm, MPI_Request *))
F(int, Info_create_env, (int, char **, MPI_Info *))
F(MPI_Info, Info_fromint, (int))
F(int, Info_get_string, (MPI_Info, const char *, int *, char *, int *))
F(int, Info_toint, (MPI_Info))
F(int, Intercomm_create_from_groups, (MPI_Group, int, MPI_Group, int, const char *, MPI_Info,
    MPI_Errhandler, MPI_Comm *))
F(int, Irecv_c, (void *, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Request *))
F(int, Ireduce, (const void *, void *, int, MPI_Datatype, MPI_Op, int, MPI_Comm, MPI_Request *))
F(int, Ireduce_c, (const void *, void *, MPI_Count, MPI_Datatype, MPI_Op, int, MPI_Comm,
    MPI_Request *))
F(int, Ireduce_scatter, (const void *, void *, const int *, MPI_Datatype, MPI_Op, MPI_Comm,
    MPI_Request *))
F(int, Ireduce_scatter_block, (const void *, void *, int, MPI_Datatype, MPI_Op, MPI_Comm,
    MPI_Request *))
F(int, Ireduce_scatter_block_c, (const void *, void *, MPI_Count, MPI_Datatype, MPI_Op, MPI_Comm,
    MPI_Request *))
F(int, Ireduce_scatter_c, (const void *, void *, const MPI_Count *, MPI_Datatype, MPI_Op, MPI_Comm,
    MPI_Request *))
F(int, Irsend_c, (const void *, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Request *))
F(int, Iscan, (const void *, void *, int, MPI_Datatype, MPI_Op, MPI_Comm, MPI_Request *))
F(int, Iscan_c, (const void *, void *, MPI_Count, MPI_Datatype, MPI_Op, MPI_Comm, MPI_Request *))
F(int, Iscatter, (const void *, int, MPI_Datatype, void *, int, MPI_Datatype, int, MPI_Comm,
    MPI_Request *))
F(int, Iscatter_c, (const void *, MPI_Count, MPI_Datatype, void *, MPI_Count, MPI_Datatype, int,
    MPI_Comm, MPI_Request *))
F(int, Iscatterv, (const void *, const int *, const int *, MPI_Datatype, void *, int, MPI_Datatype,
    int, MPI_Comm, MPI_Request *))
F(int, Iscatterv_c, (const void *, const MPI_Count *, const MPI_Aint *, MPI_Datatype, void *,
    MPI_Count, MPI_Datatype, int, MPI_Comm, MPI_Request *))
F(int, Isend_c, (const void *, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Request *))
F(int, Isendrecv, (const void *, int, MPI_Datatype, int, int, void *, int, MPI_Datatype, int, int,
    MPI_Comm, MPI_Request *))
F(int, Isendrecv_c, (const void *, MPI_Count, MPI_Datatype, int, int, void *, MPI_Count,
    MPI_Datatype, int, int, MPI_Comm, MPI_Request *))
F(int, Isendrecv_replace, (void *, int, MPI_Datatype, int, int, int, int, MPI_Comm, MPI_Request *))
F(int, Isendrecv_replace_c, (void *, MPI_Count, MPI_Datatype, int, int, int, int, MPI_Comm,
    MPI_Request *))
F(int, Issend_c, (const void *, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Request *))
F(int, Lookup_name, (const char *, MPI_Info, char *))
F(MPI_Message, Message_fromint, (int))
F(int, Message_toint, (MPI_Message))
F(int, Mrecv_c, (void *, MPI_Count, MPI_Datatype, MPI_Message *, MPI_Status *))
F(int, Neighbor_allgather_c, (const void *, MPI_Count, MPI_Datatype, void *, MPI_Count,
    MPI_Datatype, MPI_Comm))
F(int, Neighbor_allgather_init, (const void *, int, MPI_Datatype, void *, int, MPI_Datatype,
    MPI_Comm, MPI_Info, MPI_Request *))
F(int, Neighbor_allgather_init_c, (const void *, MPI_Count, MPI_Datatype, void *, MPI_Count,
    MPI_Datatype, MPI_Comm, MPI_Info, MPI_Request *))
F(int, Neighbor_allgatherv_c, (const void *, MPI_Count, MPI_Datatype, void *, const MPI_Count *,
    const MPI_Aint *, MPI_Datatype, MPI_Comm))
F(int, Neighbor_allgatherv_init, (const void *, int, MPI_Datatype, void *, const int *, const int *,
    MPI_Datatype, MPI_Comm, MPI_Info, MPI_Request *))
F(int, Neighbor_allgatherv_init_c, (const void *, MPI_Count, MPI_Datatype, void *,
    const MPI_Count *, const MPI_Aint *, MPI_Datatype, MPI_Comm, MPI_Info, MPI_Request *))
F(int, Neighbor_alltoall_c, (const void *, MPI_Count, MPI_Datatype, void *, MPI_Count, MPI_Datatype,
    MPI_Comm))
F(int, Neighbor_alltoall_init, (const void *, int, MPI_Datatype, void *, int, MPI_Datatype,
    MPI_Comm, MPI_Info, MPI_Request *))
F(int, Neighbor_alltoall_init_c, (const void *, MPI_Count, MPI_Datatype, void *, MPI_Count,
    MPI_Datatype, MPI_Comm, MPI_Info, MPI_Request *))
F(int, Neighbor_alltoallv_c, (const void *, const MPI_Count *, const MPI_Aint *, MPI_Datatype,
    void *, const MPI_Count *, const MPI_Aint *, MPI_Datatype, MPI_Comm))
F(int, Neighbor_alltoallv_init, (const void *, const int *, const int *, MPI_Datatype, void *,
    const int *, const int *, MPI_Datatype, MPI_Comm, MPI_Info, MPI_Request *))
F(int, Neighbor_alltoallv_init_c, (const void *, const MPI_Count *, const MPI_Aint *, MPI_Datatype,
    void *, const MPI_Count *, const MPI_Aint *, MPI_Datatype, MPI_Comm, MPI_Info, MPI_Request *))
F(int, Neighbor_alltoallw, (const void *, const int *, const MPI_Aint *, const MPI_Datatype *,
    void *, const int *, const MPI_Aint *, const MPI_Datatype *, MPI_Comm))
F(int, Neighbor_alltoallw_c, (const void *, const MPI_Count *, const MPI_Aint *,
    const MPI_Datatype *, void *, const MPI_Count *, const MPI_Aint *, const MPI_Datatype *,
    MPI_Comm))
F(int, Neighbor_alltoallw_init, (const void *, const int *, const MPI_Aint *, const MPI_Datatype *,
    void *, const int *, const MPI_Aint *, const MPI_Datatype *, MPI_Comm, MPI_Info, MPI_Request *))
F(int, Neighbor_alltoallw_init_c, (const void *, const MPI_Count *, const MPI_Aint *,
    const MPI_Datatype *, void *, const MPI_Count *, const MPI_Aint *, const MPI_Datatype *,
    MPI_Comm, MPI_Info, MPI_Request *))
F(int, Op_create_c, (MPI_User_function_c *, int, MPI_Op *))
F(MPI_Op, Op_fromint, (int))
F(int, Op_toint, (MPI_Op))
F(int, Open_port, (MPI_Info, char *))
F(int, Pack_c, (const void *, MPI_Count, MPI_Datatype, void *, MPI_Count, MPI_Count *, MPI_Comm))
F(int, Pack_external_c, (const char *, const void *, MPI_Count, MPI_Datatype, void *, MPI_Count,
    MPI_Count *))
F(int, Pack_external_size_c, (const char *, MPI_Count, MPI_Datatype, MPI_Count *))
F(int, Pack_size_c, (MPI_Count, MPI_Datatype, MPI_Comm, MPI_Count *))
F(int, Parrived, (MPI_Request, int, int *))
F(int, Pready, (int, MPI_Request))
F(int, Pready_list, (int, const int *, MPI_Request))
F(int, Pready_range, (int, int, MPI_Request))
F(int, Precv_init, (void *, int, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Info,
    MPI_Request *))
F(int, Psend_init, (const void *, int, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Info,
    MPI_Request *))
F(int, Publish_name, (const char *, MPI_Info, const char *))
F(int, Put, (const void *, int, MPI_Datatype, int, MPI_Aint, int, MPI_Datatype, MPI_Win))
F(int, Put_c, (const void *, MPI_Count, MPI_Datatype, int, MPI_Aint, MPI_Count, MPI_Datatype,
    MPI_Win))
F(int, Raccumulate, (const void *, int, MPI_Datatype, int, MPI_Aint, int, MPI_Datatype, MPI_Op,
    MPI_Win, MPI_Request *))
F(int, Raccumulate_c, (const void *, MPI_Count, MPI_Datatype, int, MPI_Aint, MPI_Count,
    MPI_Datatype, MPI_Op, MPI_Win, MPI_Request *))
F(int, Recv_c, (void *, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Status *))
F(int, Recv_init_c, (void *, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Request *))
F(int, Reduce_c, (const void *, void *, MPI_Count, MPI_Datatype, MPI_Op, int, MPI_Comm))
F(int, Reduce_init, (const void *, void *, int, MPI_Datatype, MPI_Op, int, MPI_Comm, MPI_Info,
    MPI_Request *))
F(int, Reduce_init_c, (const void *, void *, MPI_Count, MPI_Datatype, MPI_Op, int, MPI_Comm,
    MPI_Info, MPI_Request *))
F(int, Reduce_local_c, (const void *, void *, MPI_Count, MPI_Datatype, MPI_Op))
F(int, Reduce_scatter_block_c, (const void *, void *, MPI_Count, MPI_Datatype, MPI_Op, MPI_Comm))
F(int, Reduce_scatter_block_init, (const void *, void *, int, MPI_Datatype, MPI_Op, MPI_Comm,
    MPI_Info, MPI_Request *))
F(int, Reduce_scatter_block_init_c, (const void *, void *, MPI_Count, MPI_Datatype, MPI_Op,
    MPI_Comm, MPI_Info, MPI_Request *))
F(int, Reduce_scatter_c, (const void *, void *, const MPI_Count *, MPI_Datatype, MPI_Op, MPI_Comm))
F(int, Reduce_scatter_init, (const void *, void *, const int *, MPI_Datatype, MPI_Op, MPI_Comm,
    MPI_Info, MPI_Request *))
F(int, Reduce_scatter_init_c, (const void *, void *, const MPI_Count *, MPI_Datatype, MPI_Op,
    MPI_Comm, MPI_Info, MPI_Request *))
F(int, Register_datarep, (const char *, MPI_Datarep_conversion_function *,
    MPI_Datarep_conversion_function *, MPI_Datarep_extent_function *, void *))
F(int, Register_datarep_c, (const char *, MPI_Datarep_conversion_function_c *,
    MPI_Datarep_conversion_function_c *, MPI_Datarep_extent_function *, void *))
F(int, Remove_error_class, (int))
F(int, Remove_error_code, (int))
F(int, Remove_error_string, (int))
F(MPI_Request, Request_fromint, (int))
F(int, Request_get_status_all, (int, const MPI_Request *, int *, MPI_Status *))
F(int, Request_get_status_any, (int, const MPI_Request *, int *, int *, MPI_Status *))
F(int, Request_get_status_some, (int, const MPI_Request *, int *, int *, MPI_Status *))
F(int, Request_toint, (MPI_Request))
F(int, Rget, (void *, int, MPI_Datatype, int, MPI_Aint, int, MPI_Datatype, MPI_Win, MPI_Request *))
F(int, Rget_accumulate, (const void *, int, MPI_Datatype, void *, int, MPI_Datatype, int, MPI_Aint,
    int, MPI_Datatype, MPI_Op, MPI_Win, MPI_Request *))
F(int, Rget_accumulate_c, (const void *, MPI_Count, MPI_Datatype, void *, MPI_Count, MPI_Datatype,
    int, MPI_Aint, MPI_Count, MPI_Datatype, MPI_Op, MPI_Win, MPI_Request *))
F(int, Rget_c, (void *, MPI_Count, MPI_Datatype, int, MPI_Aint, MPI_Count, MPI_Datatype, MPI_Win,
    MPI_Request *))
F(int, Rput, (const void *, int, MPI_Datatype, int, MPI_Aint, int, MPI_Datatype, MPI_Win,
    MPI_Request *))
F(int, Rput_c, (const void *, MPI_Count, MPI_Datatype, int, MPI_Aint, MPI_Count, MPI_Datatype,
    MPI_Win, MPI_Request *))
F(int, Rsend_c, (const void *, MPI_Count, MPI_Datatype, int, int, MPI_Comm))
F(int, Rsend_init_c, (const void *, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Request *))
F(int, Scan_c, (const void *, void *, MPI_Count, MPI_Datatype, MPI_Op, MPI_Comm))
F(int, Scan_init, (const void *, void *, int, MPI_Datatype, MPI_Op, MPI_Comm, MPI_Info,
    MPI_Request *))
F(int, Scan_init_c, (const void *, void *, MPI_Count, MPI_Datatype, MPI_Op, MPI_Comm, MPI_Info,
    MPI_Request *))
F(int, Scatter_c, (const void *, MPI_Count, MPI_Datatype, void *, MPI_Count, MPI_Datatype, int,
    MPI_Comm))
F(int, Scatter_init, (const void *, int, MPI_Datatype, void *, int, MPI_Datatype, int, MPI_Comm,
    MPI_Info, MPI_Request *))
F(int, Scatter_init_c, (const void *, MPI_Count, MPI_Datatype, void *, MPI_Count, MPI_Datatype, int,
    MPI_Comm, MPI_Info, MPI_Request *))
F(int, Scatterv_c, (const void *, const MPI_Count *, const MPI_Aint *, MPI_Datatype, void *,
    MPI_Count, MPI_Datatype, int, MPI_Comm))
F(int, Scatterv_init, (const void *, const int *, const int *, MPI_Datatype, void *, int,
    MPI_Datatype, int, MPI_Comm, MPI_Info, MPI_Request *))
F(int, Scatterv_init_c, (const void *, const MPI_Count *, const MPI_Aint *, MPI_Datatype, void *,
    MPI_Count, MPI_Datatype, int, MPI_Comm, MPI_Info, MPI_Request *))
F(int, Send_c, (const void *, MPI_Count, MPI_Datatype, int, int, MPI_Comm))
F(int, Send_init_c, (const void *, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Request *))
F(int, Sendrecv_c, (const void *, MPI_Count, MPI_Datatype, int, int, void *, MPI_Count,
    MPI_Datatype, int, int, MPI_Comm, MPI_Status *))
F(int, Sendrecv_replace_c, (void *, MPI_Count, MPI_Datatype, int, int, int, int, MPI_Comm,
    MPI_Status *))
F(int, Session_attach_buffer, (MPI_Session, void *, int))
F(int, Session_attach_buffer_c, (MPI_Session, void *, MPI_Count))
F(int, Session_call_errhandler, (MPI_Session, int))
F(int, Session_create_errhandler, (MPI_Session_errhandler_function *, MPI_Errhandler *))
F(int, Session_detach_buffer, (MPI_Session, void *, int *))
F(int, Session_detach_buffer_c, (MPI_Session, void *, MPI_Count *))
F(int, Session_finalize, (MPI_Session *))
F(int, Session_flush_buffer, (MPI_Session))
F(MPI_Session, Session_fromint, (int))
F(int, Session_get_errhandler, (MPI_Session, MPI_Errhandler *))
F(int, Session_get_info, (MPI_Session, MPI_Info *))
F(int, Session_get_nth_pset, (MPI_Session, MPI_Info, int, int *, char *))
F(int, Session_get_num_psets, (MPI_Session, MPI_Info, int *))
F(int, Session_get_pset_info, (MPI_Session, const char *, MPI_Info *))
F(int, Session_iflush_buffer, (MPI_Session, MPI_Request *))
F(int, Session_init, (MPI_Info, MPI_Errhandler, MPI_Session *))
F(int, Session_set_errhandler, (MPI_Session, MPI_Errhandler))
F(int, Session_toint, (MPI_Session))
F(int, Ssend_c, (const void *, MPI_Count, MPI_Datatype, int, int, MPI_Comm))
F(int, Ssend_init_c, (const void *, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Request *))
F(int, Status_get_error, (const MPI_Status *, int *))
F(int, Status_get_source, (const MPI_Status *, int *))
F(int, Status_get_tag, (const MPI_Status *, int *))
F(int, Status_set_elements_c, (MPI_Status *, MPI_Datatype, MPI_Count))
F(int, Status_set_error, (MPI_Status *, int))
F(int, Status_set_source, (MPI_Status *, int))
F(int, Status_set_tag, (MPI_Status *, int))
F(int, T_category_changed, (int *))
F(int, T_category_get_categories, (int, int, int *))
F(int, T_category_get_cvars, (int, int, int *))
F(int, T_category_get_events, (int, int, int *))
F(int, T_category_get_index, (const char *, int *))
F(int, T_category_get_info, (int, char *, int *, char *, int *, int *, int *, int *))
F(int, T_category_get_num, (int *))
F(int, T_category_get_num_events, (int, int *))
F(int, T_category_get_pvars, (int, int, int *))
F(int, T_cvar_get_index, (const char *, int *))
F(int, T_cvar_get_info, (int, char *, int *, int *, MPI_Datatype *, MPI_T_enum *, char *, int *,
    int *, int *))
F(int, T_cvar_get_num, (int *))
F(int, T_cvar_handle_alloc, (int, void *, MPI_T_cvar_handle *, int *))
F(int, T_cvar_handle_free, (MPI_T_cvar_handle *))
F(int, T_cvar_read, (MPI_T_cvar_handle, void *))
F(int, T_cvar_write, (MPI_T_cvar_handle, const void *))
F(int, T_enum_get_info, (MPI_T_enum, int *, char *, int *))
F(int, T_enum_get_item, (MPI_T_enum, int, int *, char *, int *))
F(int, T_event_callback_get_info, (MPI_T_event_registration, MPI_T_cb_safety, MPI_Info *))
F(int, T_event_callback_set_info, (MPI_T_event_registration, MPI_T_cb_safety, MPI_Info))
F(int, T_event_copy, (MPI_T_event_instance, void *))
F(int, T_event_get_index, (const char *, int *))
F(int, T_event_get_info, (int, char *, int *, int *, MPI_Datatype *, MPI_Aint *, int *,
    MPI_T_enum *, MPI_Info *, char *, int *, int *))
F(int, T_event_get_num, (int *))
F(int, T_event_get_source, (MPI_T_event_instance, int *))
F(int, T_event_get_timestamp, (MPI_T_event_instance, MPI_Count *))
F(int, T_event_handle_alloc, (int, void *, MPI_Info, MPI_T_event_registration *))
F(int, T_event_handle_free, (MPI_T_event_registration, void *, MPI_T_event_free_cb_function))
F(int, T_event_handle_get_info, (MPI_T_event_registration, MPI_Info *))
F(int, T_event_handle_set_info, (MPI_T_event_registration, MPI_Info))
F(int, T_event_read, (MPI_T_event_instance, int, void *))
F(int, T_event_register_callback, (MPI_T_event_registration, MPI_T_cb_safety, MPI_Info, void *,
    MPI_T_event_cb_function))
F(int, T_event_set_dropped_handler, (MPI_T_event_registration, MPI_T_event_dropped_cb_function))
F(int, T_finalize, (void))
F(int, T_init_thread, (int, int *))
F(int, T_pvar_get_index, (const char *, int, int *))
F(int, T_pvar_get_info, (int, char *, int *, int *, int *, MPI_Datatype *, MPI_T_enum *, char *,
    int *, int *, int *, int *, int *))
F(int, T_pvar_get_num, (int *))
F(int, T_pvar_handle_alloc, (MPI_T_pvar_session, int, void *, MPI_T_pvar_handle *, int *))
F(int, T_pvar_handle_free, (MPI_T_pvar_session, MPI_T_pvar_handle *))
F(int, T_pvar_read, (MPI_T_pvar_session, MPI_T_pvar_handle, void *))
F(int, T_pvar_readreset, (MPI_T_pvar_session, MPI_T_pvar_handle, void *))
F(int, T_pvar_reset, (MPI_T_pvar_session, MPI_T_pvar_handle))
F(int, T_pvar_session_create, (MPI_T_pvar_session *))
F(int, T_pvar_session_free, (MPI_T_pvar_session *))
F(int, T_pvar_start, (MPI_T_pvar_session, MPI_T_pvar_handle))
F(int, T_pvar_stop, (MPI_T_pvar_session, MPI_T_pvar_handle))
F(int, T_pvar_write, (MPI_T_pvar_session, MPI_T_pvar_handle, const void *))
F(int, T_source_get_info, (int, char *, int *, char *, int *, MPI_T_source_order *, MPI_Count *,
    MPI_Count *, MPI_Info *))
F(int, T_source_get_num, (int *))
F(int, T_source_get_timestamp, (int, MPI_Count *))
F(int, Type_contiguous_c, (MPI_Count, MPI_Datatype, MPI_Datatype *))
F(int, Type_create_darray_c, (int, int, int, const MPI_Count *, const int *, const int *,
    const int *, int, MPI_Datatype, MPI_Datatype *))
F(int, Type_create_f90_complex, (int, int, MPI_Datatype *))
F(int, Type_create_f90_integer, (int, MPI_Datatype *))
F(int, Type_create_f90_real, (int, int, MPI_Datatype *))
F(int, Type_create_hindexed_block_c, (MPI_Count, MPI_Count, const MPI_Count *, MPI_Datatype,
    MPI_Datatype *))
F(int, Type_create_hindexed_c, (MPI_Count, const MPI_Count *, const MPI_Count *, MPI_Datatype,
    MPI_Datatype *))
F(int, Type_create_hvector_c, (MPI_Count, MPI_Count, MPI_Count, MPI_Datatype, MPI_Datatype *))
F(int, Type_create_indexed_block_c, (MPI_Count, MPI_Count, const MPI_Count *, MPI_Datatype,
    MPI_Datatype *))
F(int, Type_create_resized_c, (MPI_Datatype, MPI_Count, MPI_Count, MPI_Datatype *))
F(int, Type_create_struct_c, (MPI_Count, const MPI_Count *, const MPI_Count *, const MPI_Datatype *,
    MPI_Datatype *))
F(int, Type_create_subarray_c, (int, const MPI_Count *, const MPI_Count *, const MPI_Count *, int,
    MPI_Datatype, MPI_Datatype *))
F(MPI_Datatype, Type_fromint, (int))
F(int, Type_get_contents_c, (MPI_Datatype, MPI_Count, MPI_Count, MPI_Count, MPI_Count, int *,
    MPI_Aint *, MPI_Count *, MPI_Datatype *))
F(int, Type_get_envelope_c, (MPI_Datatype, MPI_Count *, MPI_Count *, MPI_Count *, MPI_Count *,
    int *))
F(int, Type_get_extent_c, (MPI_Datatype, MPI_Count *, MPI_Count *))
F(int, Type_get_true_extent_c, (MPI_Datatype, MPI_Count *, MPI_Count *))
F(int, Type_get_value_index, (MPI_Datatype, MPI_Datatype, MPI_Datatype *))
F(int, Type_indexed_c, (MPI_Count, const MPI_Count *, const MPI_Count *, MPI_Datatype,
    MPI_Datatype *))
F(int, Type_size_c, (MPI_Datatype, MPI_Count *))
F(int, Type_toint, (MPI_Datatype))
F(int, Type_vector_c, (MPI_Count, MPI_Count, MPI_Count, MPI_Datatype, MPI_Datatype *))
F(int, Unpack_c, (const void *, MPI_Count, MPI_Count *, void *, MPI_Count, MPI_Datatype, MPI_Comm))
F(int, Unpack_external_c, (const char *, const void *, MPI_Count, MPI_Count *, void *, MPI_Count,
    MPI_Datatype))
F(int, Unpublish_name, (const char *, MPI_Info, const char *))
F(int, Win_allocate, (MPI_Aint, int, MPI_Info, MPI_Comm, void *, MPI_Win *))
F(int, Win_allocate_c, (MPI_Aint, MPI_Aint, MPI_Info, MPI_Comm, void *, MPI_Win *))
F(int, Win_allocate_shared, (MPI_Aint, int, MPI_Info, MPI_Comm, void *, MPI_Win *))
F(int, Win_allocate_shared_c, (MPI_Aint, MPI_Aint, MPI_Info, MPI_Comm, void *, MPI_Win *))
F(int, Win_attach, (MPI_Win, void *, MPI_Aint))
F(int, Win_call_errhandler, (MPI_Win, int))
F(int, Win_complete, (MPI_Win))
F(int, Win_create, (void *, MPI_Aint, int, MPI_Info, MPI_Comm, MPI_Win *))
F(int, Win_create_c, (void *, MPI_Aint, MPI_Aint, MPI_Info, MPI_Comm, MPI_Win *))
F(int, Win_create_dynamic, (MPI_Info, MPI_Comm, MPI_Win *))
F(int, Win_create_errhandler, (MPI_Win_errhandler_function *, MPI_Errhandler *))
F(int, Win_create_keyval, (MPI_Win_copy_attr_function *, MPI_Win_delete_attr_function *, int *,
    void *))
F(int, Win_delete_attr, (MPI_Win, int))
F(int, Win_detach, (MPI_Win, const void *))
F(int, Win_fence, (int, MPI_Win))
F(int, Win_flush, (int, MPI_Win))
F(int, Win_flush_all, (MPI_Win))
F(int, Win_flush_local, (int, MPI_Win))
F(int, Win_flush_local_all, (MPI_Win))
F(int, Win_free, (MPI_Win *))
F(int, Win_free_keyval, (int *))
F(MPI_Win, Win_fromint, (int))
F(int, Win_get_attr, (MPI_Win, int, void *, int *))
F(int, Win_get_errhandler, (MPI_Win, MPI_Errhandler *))
F(int, Win_get_group, (MPI_Win, MPI_Group *))
F(int, Win_get_info, (MPI_Win, MPI_Info *))
F(int, Win_get_name, (MPI_Win, char *, int *))
F(int, Win_lock, (int, int, int, MPI_Win))
F(int, Win_lock_all, (int, MPI_Win))
F(int, Win_post, (MPI_Group, int, MPI_Win))
F(int, Win_set_attr, (MPI_Win, int, void *))
F(int, Win_set_errhandler, (MPI_Win, MPI_Errhandler))
F(int, Win_set_info, (MPI_Win, MPI_Info))
F(int, Win_set_name, (MPI_Win, const char *))
F(int, Win_shared_query, (MPI_Win, int, MPI_Aint *, int *, void *))
F(int, Win_shared_query_c, (MPI_Win, int, MPI_Aint *, MPI_Aint *, void *))
F(int, Win_start, (MPI_Group, int, MPI_Win))
F(int, Win_sync, (MPI_Win))
F(int, Win_test, (MPI_Win, int *))
F(int, Win_toint, (MPI_Win))
F(int, Win_unlock, (int, MPI_Win))
F(int, Win_unlock_all, (MPI_Win))
F(int, Win_wait, (MPI_Win))

#undef F
