#include "go_asm.h"
#include "textflag.h"

#define SYS_write 64
#define SYS_exit_group 94

// func cloneAndRun(trap, arg1, arg2 uintptr, entry uint64) int
TEXT ·cloneAndRun(SB), NOSPLIT|NOFRAME, $0-40
	MOVD trap+0(FP), R8
	MOVD arg1+8(FP), R0
	MOVD arg2+16(FP), R1
	MOVD entry+24(FP), R10
	SVC
	CBZ  R0, run
	MOVD R0, ret+32(FP)
	RET

	// The new process. Its stack is still the caller's, so only registers are used.
run:
	CBZ  R10, exit
	MOVD (step_args+0)(R10), R0
	MOVD (step_args+8)(R10), R1
	MOVD (step_args+16)(R10), R2
	MOVD (step_args+24)(R10), R3
	MOVD (step_args+32)(R10), R4
	MOVD (step_args+40)(R10), R5
	MOVD step_trap(R10), R8
	SVC
	MOVD step_ifZero(R10), R1
	CBZ  R0, branch
	TBNZ $63, R0, error
	MOVD step_result(R10), R1
	CBZ  R1, next
	MOVD R0, (R1)

next:
	MOVD step_next(R10), R10
	B    run

error:
	NEG  R0, R9
	MOVD step_tolerated(R10), R1
	CMP  R1, R9
	BEQ  next
	MOVD step_ifError(R10), R1
	CBZ  R1, fail

branch:
	CBZ  R1, next
	MOVD R1, R10
	B    run

fail:
	MOVD step_reportFD(R10), R0
	MOVD step_failure(R10), R1
	MOVD R9, (R1)
	MOVD $const_FailureSize, R2
	MOVD $SYS_write, R8
	SVC

exit:
	MOVD $127, R0
	MOVD $SYS_exit_group, R8
	SVC
	B    exit
