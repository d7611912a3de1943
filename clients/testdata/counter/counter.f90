! The same program is here in each language: see counter_test.go.
program adder
  use dragonmp
  implicit none
  type(dragonmp_object) :: orders, replies, lock, counter
  integer :: adds, i, n, stat

  call dragonmp_open('orders', orders)
  call dragonmp_open('replies', replies)
  call dragonmp_open('lock', lock)
  call dragonmp_open('counter', counter)
  do
    call dragonmp_get(orders, adds)
    do i = 1, adds
      call dragonmp_acquire(lock)
      call dragonmp_load(counter, n)
      call dragonmp_store(counter, n + 1)
      call dragonmp_release(lock)
    end do
    if (adds < 0) then
      call dragonmp_recover(lock)
      call dragonmp_release(lock)
    end if
    if (adds /= 0) then
      call dragonmp_put(replies, 'done')
      cycle
    end if
    call dragonmp_acquire(lock, stat=stat)
    select case (stat)
    case (DRAGONMP_OK)
      call dragonmp_put(replies, 'held')
    case (DRAGONMP_OWNER_DIED)
      call dragonmp_put(replies, 'owner died')
    case default
      error stop dragonmp_last_error()
    end select
  end do
end program adder
