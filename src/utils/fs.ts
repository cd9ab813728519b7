// Synchronous file system helpers.

import {
	closeSync,
	lstatSync,
	mkdirSync,
	openSync,
	readdirSync,
	readFileSync,
	readSync,
	type Stats,
	statSync,
} from "node:fs";
import { join } from "node:path";
import { hasErrorCode } from "./errors.ts";

/** Returns the `lstat` of `file` under `root`, or undefined on any error, including `ENOENT` and `ENOTDIR`. */
export function tryLstat(root: string, file: string): Stats | undefined {
	try {
		return lstatSync(join(root, file), { throwIfNoEntry: false });
	} catch {
		return undefined;
	}
}

/** Read and write permission for the owner only. */
export const PRIVATE_FILE_MODE = 0o600;

/** Creates `path` and its missing parents with access for the owner only. Existing directories keep their mode. */
export function createPrivateDirectory(path: string): void {
	mkdirSync(path, { recursive: true, mode: 0o700 });
}

/** Returns the result of `read`, or undefined if it throws `ENOENT`. */
export function readIfExists<Content>(read: () => Content): Content | undefined {
	try {
		return read();
	} catch (error) {
		if (hasErrorCode(error, "ENOENT")) return undefined;
		throw error;
	}
}

/** Returns the entry names in `path`, or an empty array if it does not exist. */
export function listDirectory(path: string): string[] {
	return readIfExists(() => readdirSync(path)) ?? [];
}

/**
 * Decodes UTF-8, removes a byte-order mark and converts line endings to LF. Throws on invalid UTF-8, with `sourceName`
 * in the message.
 */
export function decodeText(bytes: Uint8Array, sourceName: string): string {
	try {
		return new TextDecoder("utf-8", { fatal: true }).decode(bytes).replace(/\r\n?/g, "\n");
	} catch (error) {
		throw new Error(`${sourceName} is not UTF-8 text. Save it as UTF-8.`, { cause: error });
	}
}

/** Reads a file with `decodeText`. Throws if it is larger than `maxBytes`. */
export function readTextFile(path: string, maxBytes: number): string {
	const { size } = statSync(path);
	if (size > maxBytes) throw new Error(`${path} has ${size} bytes, and the limit is ${maxBytes}.`);
	return decodeText(readFileSync(path), path);
}

/** Reads up to `maxBytes` bytes of a file, from `offset`. */
export function readFileRange(path: string, maxBytes: number, offset = 0): Buffer {
	const descriptor = openSync(path, "r");
	try {
		const bytes = Buffer.allocUnsafe(maxBytes);
		return bytes.subarray(0, readSync(descriptor, bytes, { position: offset }));
	} finally {
		closeSync(descriptor);
	}
}

/** Returns the last non-empty line of a file without reading all of it, or "" if the file does not exist. */
export function readLastLine(path: string): string {
	const size = statSync(path, { throwIfNoEntry: false })?.size ?? 0;
	for (let byteCount = Math.min(size, 16_384); byteCount > 0; byteCount = Math.min(size, byteCount * 4)) {
		const tail = readFileRange(path, byteCount, size - byteCount)
			.toString()
			.trimEnd();
		if (tail.includes("\n") || byteCount === size) return tail.slice(tail.lastIndexOf("\n") + 1);
	}
	return "";
}
