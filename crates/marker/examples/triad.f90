! An exact window around a loop, and a buffered one around each of its passes.
!
!   gfortran $(pkg-config --variable=fortran_module hwtally) triad.f90 $(pkg-config --libs hwtally) -o triad
program triad
  use hwtally
  implicit none
  integer, parameter :: n = 1000000
  double precision, allocatable :: a(:), b(:), c(:)
  type(hwtally_window) :: whole, pass
  integer :: i
  logical :: recorded

  allocate (a(n), b(n), c(n), source=1d0)

  whole = hwtally_start('triad')
  call hwtally_label(whole, 'language', 'Fortran')
  do i = 1, 5
    pass = hwtally_start_buffered('pass')
    a = b + i*c
    call hwtally_end(pass)
  end do
  call hwtally_value(whole, 'sum', sum(a))
  call hwtally_end(whole)

  call hwtally_flush(recorded)
  print '(a, l1)', 'recorded: ', recorded
end program
