//go:build gc && !purego

#include "textflag.h"

// func line(address unsafe.Pointer)
TEXT ·line(SB), NOSPLIT, $0-8
	MOVD address+0(FP), R0
	PRFM (R0), PLDL1KEEP
	RET

// func span(address unsafe.Pointer, bytes uintptr)
TEXT ·span(SB), NOSPLIT, $0-16
	MOVD address+0(FP), R0
	MOVD bytes+8(FP), R1
	ADD  R0, R1
	SUB  $1, R1, R2
	PRFM (R2), PLDL1KEEP

next:
	PRFM (R0), PLDL1KEEP
	ADD  $64, R0
	CMP  R1, R0
	BLO  next
	RET
