! The calls that take or give a payload, for one type. The module that includes this
! defines SENT and RECEIVED, which declare x, and the functions send and receive. It may
! define GROWING, which declares an allocatable x, with the function receive_growing.

  subroutine put_typed(channel, x, timeout, stat)
    type(dragonmp_object), intent(in) :: channel
    SENT
    real(c_double), intent(in), optional :: timeout
    integer, intent(out), optional :: stat
    call report(send(place(in_channel, channel%handle, seconds(timeout, forever)), x), stat)
  end subroutine put_typed

  subroutine create_value_typed(x, value, options, stat)
    SENT
    type(dragonmp_object), intent(out), target :: value
    type(dragonmp_option), intent(in), optional :: options(:)
    integer, intent(out), optional :: stat
    type(c_option), allocatable, target :: plain(:)
    type(c_texts), target :: texts
    type(payload) :: listed
    call convert_options(options, plain, texts)
    listed = payload(0, address_of(plain), size(plain, kind=c_size_t))
    call report(send(place(in_new_value, other=listed, made=c_loc(value%handle)), x), stat)
  end subroutine create_value_typed

  subroutine store_typed(value, x, stat)
    type(dragonmp_object), intent(in) :: value
    SENT
    integer, intent(out), optional :: stat
    call report(send(place(in_value, value%handle), x), stat)
  end subroutine store_typed

  subroutine dict_put_typed(dict, key, x, stat)
    type(dragonmp_object), intent(in) :: dict
    class(*), intent(in), target :: key
    SENT
    integer, intent(out), optional :: stat
    call report(send(place(in_dict, dict%handle, other=key_payload(key)), x), stat)
  end subroutine dict_put_typed

  subroutine dict_add_typed(dict, key, x, stat)
    type(dragonmp_object), intent(in) :: dict
    class(*), intent(in), target :: key
    SENT
    integer, intent(out), optional :: stat
    call report(send(place(by_adding, dict%handle, other=key_payload(key)), x), stat)
  end subroutine dict_add_typed

  subroutine encode_typed(x, packed, stat)
    SENT
    type(dragonmp_packed), intent(out), target :: packed
    integer, intent(out), optional :: stat
    call report(send(place(in_packed, made=c_loc(packed)), x), stat)
  end subroutine encode_typed

  subroutine task_result_typed(task, x, stat)
    type(dragonmp_task), intent(in) :: task
    SENT
    integer, intent(out), optional :: stat
    call report(send(place(in_result, task%id), x), stat)
  end subroutine task_result_typed

  subroutine get_typed(channel, x, count, timeout, stat)
    type(dragonmp_object), intent(in) :: channel
    RECEIVED
    integer(c_int64_t), intent(out), optional :: count
    real(c_double), intent(in), optional :: timeout
    integer, intent(out), optional :: stat
    integer(c_size_t) :: came
    call report(receive(place(in_channel, channel%handle, seconds(timeout, forever)), x, came), stat)
    if (present(count)) count = came
  end subroutine get_typed

  subroutine load_typed(value, x, count, stat)
    type(dragonmp_object), intent(in) :: value
    RECEIVED
    integer(c_int64_t), intent(out), optional :: count
    integer, intent(out), optional :: stat
    integer(c_size_t) :: came
    call report(receive(place(in_value, value%handle), x, came), stat)
    if (present(count)) count = came
  end subroutine load_typed

  subroutine dict_get_typed(dict, key, x, count, timeout, stat)
    type(dragonmp_object), intent(in) :: dict
    class(*), intent(in), target :: key
    RECEIVED
    integer(c_int64_t), intent(out), optional :: count
    real(c_double), intent(in), optional :: timeout
    integer, intent(out), optional :: stat
    integer(c_size_t) :: came
    call report(receive(place(in_dict, dict%handle, seconds(timeout, no_wait), key_payload(key)), x, came), stat)
    if (present(count)) count = came
  end subroutine dict_get_typed

  subroutine dict_pop_typed(dict, key, x, count, stat)
    type(dragonmp_object), intent(in) :: dict
    class(*), intent(in), target :: key
    RECEIVED
    integer(c_int64_t), intent(out), optional :: count
    integer, intent(out), optional :: stat
    integer(c_size_t) :: came
    call report(receive(place(by_popping, dict%handle, other=key_payload(key)), x, came), stat)
    if (present(count)) count = came
  end subroutine dict_pop_typed

  subroutine decode_typed(packed, x, count, stat)
    type(dragonmp_packed), intent(in), target :: packed
    RECEIVED
    integer(c_int64_t), intent(out), optional :: count
    integer, intent(out), optional :: stat
    integer(c_size_t) :: came
    call report(receive(place(in_packed, other=packed_payload(packed)), x, came), stat)
    if (present(count)) count = came
  end subroutine decode_typed

#ifdef GROWING
  subroutine get_alloc_typed(channel, x, timeout, stat)
    type(dragonmp_object), intent(in) :: channel
    GROWING
    real(c_double), intent(in), optional :: timeout
    integer, intent(out), optional :: stat
    call report(receive_growing(place(in_channel, channel%handle, seconds(timeout, forever)), x), stat)
  end subroutine get_alloc_typed

  subroutine load_alloc_typed(value, x, stat)
    type(dragonmp_object), intent(in) :: value
    GROWING
    integer, intent(out), optional :: stat
    call report(receive_growing(place(in_value, value%handle), x), stat)
  end subroutine load_alloc_typed

  subroutine dict_get_alloc_typed(dict, key, x, timeout, stat)
    type(dragonmp_object), intent(in) :: dict
    class(*), intent(in), target :: key
    GROWING
    real(c_double), intent(in), optional :: timeout
    integer, intent(out), optional :: stat
    call report(receive_growing(place(in_dict, dict%handle, seconds(timeout, no_wait), key_payload(key)), x), stat)
  end subroutine dict_get_alloc_typed

  subroutine dict_pop_alloc_typed(dict, key, x, stat)
    type(dragonmp_object), intent(in) :: dict
    class(*), intent(in), target :: key
    GROWING
    integer, intent(out), optional :: stat
    call report(receive_growing(place(by_popping, dict%handle, other=key_payload(key)), x), stat)
  end subroutine dict_pop_alloc_typed

  subroutine decode_alloc_typed(packed, x, stat)
    type(dragonmp_packed), intent(in), target :: packed
    GROWING
    integer, intent(out), optional :: stat
    call report(receive_growing(place(in_packed, other=packed_payload(packed)), x), stat)
  end subroutine decode_alloc_typed
#endif

#undef SENT
#undef RECEIVED
#undef GROWING
