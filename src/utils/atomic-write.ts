// Atomic file writes. Separate from fs.ts so that its importers do not load write-file-atomic.

import { writeFileSync } from "node:fs";
import { dirname } from "node:path";
import writeFileAtomic from "write-file-atomic";
import { createPrivateDirectory, PRIVATE_FILE_MODE } from "./fs.ts";

/** Atomically replaces `path` with a file that only its owner can access. Creates missing parent directories. */
export function writePrivateFile(path: string, content: string | Uint8Array): void {
	createPrivateDirectory(dirname(path));
	// write-file-atomic makes one write call and ignores a short write on a nearly full disk. `writeFileSync` throws.
	const writeContent = (temporaryPath: string): void => writeFileSync(temporaryPath, content);
	writeFileAtomic.sync(path, "", { mode: PRIVATE_FILE_MODE, tmpfileCreated: writeContent });
}
