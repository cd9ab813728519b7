// Reads the document of `pi-handoff save`.

import { createReadStream } from "node:fs";
import { MAX_DOCUMENT_BYTES } from "../shelf/handoff.ts";
import { describeReadError } from "../utils/errors.ts";
import { decodeText } from "../utils/fs.ts";

/**
 * Reads a document from `file`, or from standard input if `file` is "-". Reading stops after `MAX_DOCUMENT_BYTES`, so
 * an endless pipe is rejected as quickly as a large file.
 */
export async function readDocumentInput(file: string): Promise<string> {
	const name = file === "-" ? "Standard input" : file;
	const chunks: Buffer[] = [];
	let byteCount = 0;
	try {
		for await (const chunk of file === "-" ? process.stdin : createReadStream(file)) {
			chunks.push(chunk);
			byteCount += chunk.length;
			if (byteCount > MAX_DOCUMENT_BYTES) break;
		}
	} catch (error) {
		throw new Error(`${name} cannot be read: ${describeReadError(error)}.`, { cause: error });
	}
	if (byteCount > MAX_DOCUMENT_BYTES)
		throw new Error(`${name} is too large: the limit is ${MAX_DOCUMENT_BYTES} bytes.`);
	return decodeText(Buffer.concat(chunks), name);
}
