// A directory of side task reports that are waiting for their session. Reports go through files because only the Pi
// process that has a session open may write to it.

import { existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { lockSync } from "proper-lockfile";
import type { RedactedText } from "../redaction/redactor.ts";
import { parseJson, toObject } from "../transcript/jsonl.ts";
import type { ReportData } from "../transcript/pi/entries.ts";
import { writePrivateFile } from "../utils/atomic-write.ts";
import { hasErrorCode } from "../utils/errors.ts";
import { listDirectory } from "../utils/fs.ts";

/** The JSON content of a report file. */
export interface SideTaskReport extends ReportData {
	/** The message that is added to the model's context. */
	readonly text: RedactedText;
}

/** Writes `report` to the inbox. The file name starts with a timestamp, so names sort by age. */
export function postReport(inboxDirectory: string, report: SideTaskReport): void {
	writePrivateFile(join(inboxDirectory, `${Date.now()}-${report.id}.json`), JSON.stringify(report));
}

function readReport(path: string): SideTaskReport {
	const report = toObject(parseJson(readFileSync(path, "utf8")));
	if (report.version === 1 && typeof report.text === "string") return report as unknown as SideTaskReport;
	throw new Error(`The side task report ${path} is damaged, or was written by a newer release.`);
}

/**
 * Passes each report to `storeReport`, oldest first, and then deletes its file. `storeReport` must be idempotent,
 * because a crash before the deletion delivers the report again. Returns the errors of the reports that remain.
 */
export function drainInbox(inboxDirectory: string, storeReport: (report: SideTaskReport) => void): unknown[] {
	const errors: unknown[] = [];
	const fileNames = listDirectory(inboxDirectory).filter((name) => name.endsWith(".json"));
	for (const path of fileNames.sort().map((name) => join(inboxDirectory, name))) {
		let releaseLock: (() => void) | undefined;
		try {
			// The lock prevents a double delivery if the session is open in two Pi processes.
			releaseLock = lockSync(path, { realpath: false });
			if (existsSync(path)) storeReport(readReport(path));
			rmSync(path, { force: true });
		} catch (error) {
			if (!hasErrorCode(error, "ELOCKED")) errors.push(error);
		} finally {
			releaseLock?.();
		}
	}
	return errors;
}
