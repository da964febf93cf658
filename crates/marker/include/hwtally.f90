! Marks for hwtally. Compile this file with the program, since each compiler has its own module format,
! and link with -lhwtally. hwtally.h describes the calls. Trailing blanks are not part of a string.
module hwtally
  use, intrinsic :: iso_c_binding, only: c_char, c_double, c_int, c_int64_t, c_null_char
  implicit none
  private
  public :: hwtally_start, hwtally_start_buffered, hwtally_label, hwtally_value, hwtally_end, hwtally_flush
  public :: hwtally_region_start, hwtally_region_end

  type, public :: hwtally_window
    private
    integer(c_int64_t) :: handle = 0
  end type

  interface
    integer(c_int64_t) function c_start(name) bind(c, name='hwtally_start')
      import
      character(kind=c_char), intent(in) :: name(*)
    end function

    integer(c_int64_t) function c_start_buffered(name) bind(c, name='hwtally_start_buffered')
      import
      character(kind=c_char), intent(in) :: name(*)
    end function

    subroutine c_label(handle, key, text) bind(c, name='hwtally_label')
      import
      integer(c_int64_t), value :: handle
      character(kind=c_char), intent(in) :: key(*), text(*)
    end subroutine

    subroutine c_value(handle, key, number) bind(c, name='hwtally_value')
      import
      integer(c_int64_t), value :: handle
      character(kind=c_char), intent(in) :: key(*)
      real(c_double), value :: number
    end subroutine

    subroutine c_end(handle) bind(c, name='hwtally_end')
      import
      integer(c_int64_t), value :: handle
    end subroutine

    subroutine c_region_start(name) bind(c, name='hwtally_region_start')
      import
      character(kind=c_char), intent(in) :: name(*)
    end subroutine

    subroutine c_region_end(name) bind(c, name='hwtally_region_end')
      import
      character(kind=c_char), intent(in) :: name(*)
    end subroutine

    integer(c_int) function c_flush() bind(c, name='hwtally_flush')
      import
    end function
  end interface

contains

  type(hwtally_window) function hwtally_start(name) result(window)
    character(*), intent(in) :: name
    window%handle = c_start(trim(name)//c_null_char)
  end function

  type(hwtally_window) function hwtally_start_buffered(name) result(window)
    character(*), intent(in) :: name
    window%handle = c_start_buffered(trim(name)//c_null_char)
  end function

  subroutine hwtally_label(window, key, text)
    type(hwtally_window), intent(in) :: window
    character(*), intent(in) :: key, text
    call c_label(window%handle, trim(key)//c_null_char, trim(text)//c_null_char)
  end subroutine

  subroutine hwtally_value(window, key, number)
    type(hwtally_window), intent(in) :: window
    character(*), intent(in) :: key
    real(c_double), intent(in) :: number
    call c_value(window%handle, trim(key)//c_null_char, number)
  end subroutine

  subroutine hwtally_end(window)
    type(hwtally_window), intent(in) :: window
    call c_end(window%handle)
  end subroutine

  subroutine hwtally_region_start(name)
    character(*), intent(in) :: name
    call c_region_start(trim(name)//c_null_char)
  end subroutine

  subroutine hwtally_region_end(name)
    character(*), intent(in) :: name
    call c_region_end(trim(name)//c_null_char)
  end subroutine

  ! recorded: whether every mark since the last call was recorded whole.
  subroutine hwtally_flush(recorded)
    logical, intent(out), optional :: recorded
    integer(c_int) :: status
    status = c_flush()
    if (present(recorded)) recorded = status == 0
  end subroutine

end module
