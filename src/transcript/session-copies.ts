// Keeps a private copy of each session that its agent deletes after some time, while a handoff refers to it.
// A session has one directory, with its files and with one marker in `handoffs/` for each handoff that needs them.

import { chmodSync, constants, copyFileSync, existsSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { basename, dirname, join, relative } from "node:path";
import { createPrivateDirectory, listDirectory, PRIVATE_FILE_MODE } from "../utils/fs.ts";
import { importModule } from "../utils/lazy-import.ts";

const getCopiesDirectory = (dataDirectory: string): string => join(dataDirectory, "session-copies");

/** Returns the path of the copy of the session `file`, which may not exist. */
export function getSessionCopyPath(dataDirectory: string, file: string): string {
	return join(getCopiesDirectory(dataDirectory), basename(file, ".jsonl"), basename(file));
}

/** Returns true if `copy` exists and was made after the last change of `source`. */
function isCopyCurrent(source: string, copy: string): boolean {
	const [sourceStats, copyStats] = [statSync(source), statSync(copy, { throwIfNoEntry: false })];
	return copyStats?.size === sourceStats.size && copyStats.ctimeMs > sourceStats.ctimeMs;
}

function copyFileAtomically(source: string, destination: string): void {
	if (isCopyCurrent(source, destination)) return;
	const temporaryPath = `${destination}.${process.pid}`;
	createPrivateDirectory(dirname(destination));
	try {
		copyFileSync(source, temporaryPath, constants.COPYFILE_FICLONE);
		chmodSync(temporaryPath, PRIVATE_FILE_MODE);
		renameSync(temporaryPath, destination);
	} finally {
		rmSync(temporaryPath, { force: true });
	}
}

/** Copies the expiring sessions among `sessionFiles`, and keeps them until `releaseSessionCopies(handoffId)`. */
export async function retainSessionCopies(
	dataDirectory: string,
	handoffId: string,
	sessionFiles: readonly string[],
): Promise<void> {
	if (sessionFiles.length === 0) return;
	const { AGENT_ADAPTERS } = await importModule(() => import("./registry.ts"));
	for (const sessionFile of sessionFiles) {
		const files = Object.values(AGENT_ADAPTERS).flatMap((adapter) => adapter.listExpiringFiles?.(sessionFile) ?? []);
		const directory = dirname(getSessionCopyPath(dataDirectory, sessionFile));
		if (files.length === 0 && !existsSync(directory)) continue;
		createPrivateDirectory(join(directory, "handoffs"));
		writeFileSync(join(directory, "handoffs", handoffId), "");
		for (const file of files) copyFileAtomically(file, join(directory, relative(dirname(sessionFile), file)));
	}
}

/** Removes the markers of `handoffId`, and deletes each copy that no other handoff needs. */
export function releaseSessionCopies(dataDirectory: string, handoffId: string): void {
	for (const name of listDirectory(getCopiesDirectory(dataDirectory))) {
		const directory = join(getCopiesDirectory(dataDirectory), name);
		const marker = join(directory, "handoffs", handoffId);
		if (!existsSync(marker)) continue;
		rmSync(listDirectory(dirname(marker)).length > 1 ? marker : directory, { recursive: true, force: true });
	}
}
