/* The board has more. These are the sizes of a modest part, which the tour must fit. */
MEMORY
{
  FLASH : ORIGIN = 0x00000000, LENGTH = 256K
  RAM : ORIGIN = 0x20000000, LENGTH = 96K
}
