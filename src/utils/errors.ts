// Helpers for inspecting caught values of unknown type.

/** Returns the message of an Error, or any other value as a string. */
export function getErrorMessage(error: unknown): string {
	return error instanceof Error ? error.message : String(error);
}

/** Returns whether `error` is a system error with `code`, such as `ENOENT`. */
export function hasErrorCode(error: unknown, code: string): boolean {
	return (error as NodeJS.ErrnoException | undefined)?.code === code;
}

/** Returns the reason for a failed file read: `notFoundMessage` for `ENOENT`, otherwise the error's message. */
export function describeReadError(error: unknown, notFoundMessage = "there is no such file"): string {
	return hasErrorCode(error, "ENOENT") ? notFoundMessage : getErrorMessage(error);
}
