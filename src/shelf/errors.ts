// The errors of shelf actions that callers distinguish.

/** The request is invalid. For example, a note exceeds its length limit. */
export class BadRequestError extends Error {
	override readonly name = "BadRequestError";
}

/** No handoff matches the id, or no author matches the recipient's name. */
export class NotFoundError extends Error {
	override readonly name = "NotFoundError";
	/** The id or the name that was looked up. */
	readonly query: string | undefined;

	constructor(message: string, options: ErrorOptions & { query?: string } = {}) {
		super(message, options);
		this.query = options.query;
	}
}

/** The handoff's state does not allow the action. For example, it is closed, claimed, or held by another user. */
export class ConflictError extends Error {
	override readonly name = "ConflictError";
	readonly handoffId: string;

	constructor(message: string, options: ErrorOptions & { handoffId: string }) {
		super(message, options);
		this.handoffId = options.handoffId;
	}
}

/** A file of the local shelf exists, but cannot be read or parsed. */
export class DamagedFileError extends Error {
	override readonly name = "DamagedFileError";
	readonly path: string;

	constructor(message: string, options: ErrorOptions & { path: string }) {
		super(message, options);
		this.path = options.path;
	}
}

/** A file has the format version of a later release, which this one must not ignore. */
export class UnsupportedVersionError extends Error {
	override readonly name = "UnsupportedVersionError";
	readonly version: number;

	constructor(version: number) {
		super(`it has the unsupported format version ${version}; update pi-blitz-handoff`);
		this.version = version;
	}
}

/** A push ended without the remote's answer, and the remote could not be queried or does not have it yet. */
export class UnconfirmedPushError extends Error {
	override readonly name = "UnconfirmedPushError";
	readonly handoffId: string;

	constructor(message: string, options: ErrorOptions & { handoffId: string }) {
		super(message, options);
		this.handoffId = options.handoffId;
	}
}
