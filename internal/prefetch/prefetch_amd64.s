//go:build gc && !purego

#include "textflag.h"

// func line(address unsafe.Pointer)
TEXT ·line(SB), NOSPLIT, $0-8
	MOVQ       address+0(FP), AX
	PREFETCHT0 (AX)
	RET

// func span(address unsafe.Pointer, bytes uintptr)
TEXT ·span(SB), NOSPLIT, $0-16
	MOVQ address+0(FP), AX
	MOVQ bytes+8(FP), BX
	ADDQ AX, BX
	PREFETCHT0 -1(BX)

next:
	PREFETCHT0 (AX)
	ADDQ       $64, AX
	CMPQ       AX, BX
	JCS        next
	RET
