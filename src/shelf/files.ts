// Reads and writes the files of the local shelf: exclusive creation, versioned JSON, and caches.

import { closeSync, fsyncSync, linkSync, openSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { writePrivateFile } from "../utils/atomic-write.ts";
import { getErrorMessage, hasErrorCode } from "../utils/errors.ts";
import { createPrivateDirectory, PRIVATE_FILE_MODE, readIfExists } from "../utils/fs.ts";
import { DamagedFileError, UnsupportedVersionError } from "./errors.ts";
import { assertSupportedVersion } from "./handoff.ts";

/** Runs `write`, and rethrows a failure with a message that names the directory of `path` and the cause. */
export function runShelfWrite<Result>(path: string, write: () => Result): Result {
	try {
		return write();
	} catch (error) {
		const isDenied = ["EACCES", "EPERM", "EROFS"].some((code) => hasErrorCode(error, code));
		const problem = isDenied ? "is read-only, or write permission was denied" : "cannot be written to";
		throw new Error(`The shelf ${problem}: ${dirname(path)} (${getErrorMessage(error)}).`, { cause: error });
	}
}

/** Makes the entries of `directory` durable. Errors are ignored, because Windows and some file systems refuse this. */
function syncDirectory(directory: string): void {
	try {
		const descriptor = openSync(directory, "r");
		try {
			fsyncSync(descriptor);
		} finally {
			closeSync(descriptor);
		}
	} catch {}
}

/** Creates the file atomically, even if the process is killed or power fails. Returns false if `path` already exists. */
export function createFileExclusively(path: string, content: string): boolean {
	const tempPath = `${path}.${crypto.randomUUID()}.tmp`;
	return runShelfWrite(path, () => {
		createPrivateDirectory(dirname(path));
		try {
			writeFileSync(tempPath, content, { mode: PRIVATE_FILE_MODE, flush: true });
			linkSync(tempPath, path);
			syncDirectory(dirname(path));
			return true;
		} catch (error) {
			if (hasErrorCode(error, "EEXIST")) return false;
			throw error;
		} finally {
			rmSync(tempPath, { force: true });
		}
	});
}

/**
 * Writes a cache file with `version: 1`. Errors are ignored, so that a shelf on a full or read-only disk is readable.
 */
export function writeShelfCache(path: string, content: object): void {
	try {
		writePrivateFile(path, JSON.stringify({ version: 1, ...content }));
	} catch {}
}

/**
 * Reads and parses a JSON file. Returns undefined if it does not exist. Throws an Error if a later release wrote it,
 * and a DamagedFileError for any other failure.
 */
export function readStoredJson<Stored>(path: string, parse: (stored: unknown) => Stored): Stored | undefined {
	try {
		return readIfExists(() => parse(JSON.parse(readFileSync(path, "utf8"))));
	} catch (error) {
		// The message of a SyntaxError quotes the file, which may contain sensitive text.
		const reason = error instanceof SyntaxError ? "it is not valid JSON" : getErrorMessage(error);
		const message = `${path} cannot be read: ${reason}.`;
		if (error instanceof UnsupportedVersionError) throw new Error(message, { cause: error });
		throw new DamagedFileError(message, { path, cause: error });
	}
}

/** Returns the result of `read`, or that of `onDamage` if it throws a DamagedFileError. */
export function recoverFromDamage<Result>(read: () => Result, onDamage: (error: DamagedFileError) => Result): Result {
	try {
		return read();
	} catch (error) {
		if (error instanceof DamagedFileError) return onDamage(error);
		throw error;
	}
}

/** Creates a parser for a file that only this machine writes. It checks only the version and `requiredFields`. */
export function createFieldValidator<Stored>(...requiredFields: (keyof Stored)[]): (stored: unknown) => Stored {
	return (stored) => {
		assertSupportedVersion(stored);
		const missingField = requiredFields.find((field) => !(stored as Stored)[field]);
		if (missingField) throw new Error(`the required field "${String(missingField)}" is missing`);
		return stored as Stored;
	};
}

/** Reads a cache file. Returns undefined if it is missing, is corrupt or lacks `requiredField`. */
export function readShelfCache<Stored>(path: string, requiredField: keyof Stored): Stored | undefined {
	try {
		return readStoredJson(path, createFieldValidator<Stored>(requiredField));
	} catch {
		return undefined;
	}
}
