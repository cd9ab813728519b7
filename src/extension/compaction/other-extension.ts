// Remembers which other extension handles Pi's automatic compaction, so that no later session pays for unused notes.

import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { writePrivateFile } from "../../utils/atomic-write.ts";
import { readIfExists } from "../../utils/fs.ts";
import type { Session } from "../session.ts";

const getMarkerPath = ({ dataDirectory }: Session): string => join(dataDirectory, "compacting-extension");

/** Returns the file of the extension that handled the last automatic compaction, if it is loaded. */
export function findCompactingExtension(session: Session): string | undefined {
	const path = readIfExists(() => readFileSync(getMarkerPath(session), "utf8"));
	return session.hooks.listCompactionExtensions().find((loadedPath) => loadedPath === path);
}

/** Records that the extension at `path` handled an automatic compaction, or that none did, and reports a new one. */
export function recordCompactingExtension(session: Session, path: string | undefined): void {
	if (path === findCompactingExtension(session)) return;
	if (path === undefined) {
		rmSync(getMarkerPath(session), { force: true });
		return;
	}
	writePrivateFile(getMarkerPath(session), path);
	session.notifyAfterCompaction(
		`Another extension handles automatic compaction: ${path}. pi-blitz-handoff no longer writes notes for it. /sh works as before.`,
	);
}
