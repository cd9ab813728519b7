// Reads the bytes of a session file of any agent program, within a size limit. A `.zst` file is decompressed.

import { closeSync, existsSync, fstatSync, openSync, readFileSync, readSync, statSync } from "node:fs";
import { constants, type ZstdOptions, zstdDecompressSync } from "node:zlib";
import { getErrorMessage, hasErrorCode } from "../utils/errors.ts";
import { readFileRange } from "../utils/fs.ts";
import type { FileLoader } from "./adapter.ts";
import { LINE_FEED } from "./jsonl.ts";

const MAX_SESSION_BYTES = 500_000_000;
const COMPRESSED_SUFFIX = ".zst";
/** Zstandard decodes only whole blocks, which have at most 128 KiB. The remainder allows for their headers. */
const BLOCK_MARGIN_BYTES = 140_000;

/** Returns the path that `file` has when it is not compressed. */
export function toUncompressedPath(file: string): string {
	return file.endsWith(COMPRESSED_SUFFIX) ? file.slice(0, -COMPRESSED_SUFFIX.length) : file;
}

/** Returns the existing form of `file`, which its agent may have compressed or decompressed since it was recorded. */
export function findSessionFile(file: string): string | undefined {
	return [toUncompressedPath(file), toUncompressedPath(file) + COMPRESSED_SUFFIX].find(existsSync);
}

/**
 * Returns a string that changes whenever the file changes. Throws if `path` is not a regular file or exceeds
 * `MAX_SESSION_BYTES`.
 */
export function getSessionFileSignature(path: string): string {
	const stats = statSync(path);
	if (!stats.isFile()) throw new Error("it is not a file");
	if (stats.size > MAX_SESSION_BYTES)
		throw new Error(`it has ${stats.size} bytes, and the limit is ${MAX_SESSION_BYTES}`);
	return `${stats.ino} ${stats.size} ${stats.mtimeMs} ${stats.ctimeMs}`;
}

function decompressBytes(bytes: Buffer, options: ZstdOptions): Buffer {
	try {
		return zstdDecompressSync(bytes, options);
	} catch (error) {
		const reason = hasErrorCode(error, "ERR_BUFFER_TOO_LARGE")
			? `it decompresses to more than the limit of ${options.maxOutputLength} bytes`
			: `it is not valid Zstandard data (${getErrorMessage(error)})`;
		throw new Error(reason, { cause: error });
	}
}

/** Reads `file`. Throws like `getSessionFileSignature`, or if it decompresses to more than `maxOutputLength` bytes. */
export function readSessionFile(file: string, maxOutputLength = MAX_SESSION_BYTES): Buffer {
	getSessionFileSignature(file);
	const bytes = readFileSync(file);
	return file.endsWith(COMPRESSED_SUFFIX) ? decompressBytes(bytes, { maxOutputLength }) : bytes;
}

const INITIAL_BLOCK_BYTES = 256 * 1024;

/**
 * Yields the content of `file` up to the byte `endOffset`, as `LineBlocks`. The blocks share one buffer, so a large file
 * is never in memory as a whole. Throws like `readSessionFile`.
 */
export function* readSessionBlocks(file: string, endOffset = Number.POSITIVE_INFINITY): Generator<Buffer> {
	if (file.endsWith(COMPRESSED_SUFFIX)) return yield readSessionFile(file).subarray(0, endOffset);
	getSessionFileSignature(file);
	const descriptor = openSync(file, "r");
	try {
		let remainingBytes = Math.min(endOffset, fstatSync(descriptor).size);
		for (let position = 0, buffer = Buffer.allocUnsafe(INITIAL_BLOCK_BYTES); remainingBytes > 0;) {
			const requestedBytes = Math.min(buffer.length, remainingBytes);
			const bytes = buffer.subarray(0, readSync(descriptor, buffer, 0, requestedBytes, position));
			if (bytes.length < buffer.length) return yield bytes;
			const blockLength = bytes.lastIndexOf(LINE_FEED) + 1;
			// A line that is longer than the buffer is read again.
			if (blockLength === 0) buffer = Buffer.allocUnsafe(buffer.length * 4);
			else yield bytes.subarray(0, blockLength);
			position += blockLength;
			remainingBytes -= blockLength;
		}
	} finally {
		closeSync(descriptor);
	}
}

/** Returns a loader like `readSessionBlocks` that decompresses `file` only once, however often it is loaded. */
export function createFileLoader(file: string): FileLoader {
	if (!file.endsWith(COMPRESSED_SUFFIX)) return readSessionBlocks;
	const bytes = readSessionFile(file);
	return (path, endOffset) => (path === file ? [bytes.subarray(0, endOffset)] : readSessionBlocks(path, endOffset));
}

/** Reads the first `byteCount` bytes of the content of `file`. */
export function readSessionPrefix(file: string, byteCount: number): Buffer {
	if (!file.endsWith(COMPRESSED_SUFFIX)) return readFileRange(file, byteCount);
	return decompressBytes(readFileRange(file, byteCount + BLOCK_MARGIN_BYTES), {
		maxOutputLength: MAX_SESSION_BYTES,
		// Accepts input that ends inside a frame.
		finishFlush: constants.ZSTD_e_flush,
	}).subarray(0, byteCount);
}
