! Takes each row as a matrix of 3 by 4, and transposes it.
program transposer
  use dragonmp
  implicit none
  type(dragonmp_object) :: in, out, nodes
  real(8) :: matrix(3, 4)
  integer :: node, stat

  call dragonmp_open('in', in)
  call dragonmp_open('out', out)
  call dragonmp_open('nodes', nodes)
  call dragonmp_self(node)
  call dragonmp_dict_put(nodes, 'Fortran', node)

  do
    call dragonmp_get(in, matrix, stat=stat)
    if (stat == DRAGONMP_EOF) exit
    if (stat /= DRAGONMP_OK) error stop dragonmp_last_error()
    call dragonmp_put(out, transpose(matrix))
  end do
end program transposer
