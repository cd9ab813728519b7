// Describes what has happened in a local handoff's session and repository since it was saved.

import { statSync } from "node:fs";
import { readCheckoutPaths, readHead } from "../git/checkout.ts";
import { findOtherCommits } from "../git/commits.ts";
import type { StoredRecord } from "../transcript/record-format.ts";
import { importModule } from "../utils/lazy-import.ts";
import { formatAge, formatCount } from "../utils/text.ts";
import { describeCommit, formatFields, formatFileList, type LabelledField } from "./format.ts";
import { getSavedEvent, type Handoff } from "./handoff.ts";

/** Counts the user's messages after `savedAt`. They are not quoted, because they were never part of the handoff. */
async function describeSessionDrift(sessionFile: string, savedAt: number): Promise<LabelledField[]> {
	if (statSync(sessionFile).mtimeMs <= savedAt) return [];
	const { readTranscript } = await importModule(() => import("../transcript/registry.ts"));
	const { extractUserMessages } = await importModule(() => import("../record/user-messages.ts"));
	const times = extractUserMessages(readTranscript(sessionFile).turns).userMessages.map(({ at = 0 }) => at);
	const laterTimes = times.filter((at) => at > savedAt);
	const lastTime = laterTimes.at(-1);
	if (!lastTime) return [];
	const messageCount = formatCount(laterTimes.length, "later user message");
	return [["Its session continued", `${messageCount}, the last ${formatAge(lastTime)}, in ${sessionFile}`]];
}

async function describeGitDrift(root: string, handoff: Handoff, savedAt: number): Promise<LabelledField[]> {
	const [head, commitGroups] = await Promise.all([
		readHead(root),
		readCheckoutPaths(root).then(({ commonDirectory }) =>
			findOtherCommits(root, commonDirectory, false, { at: savedAt, commit: handoff.commit }),
		),
	]);
	const hasHeadMoved = head.commit !== handoff.commit || head.branch !== handoff.branch;
	return [
		[
			"HEAD moved",
			hasHeadMoved ? `from ${describeCommit(handoff)} to ${describeCommit(head) ?? "no commit"}` : undefined,
		],
		["New commits elsewhere", formatFileList(commitGroups.map(({ count, location }) => `${count} on ${location}`))],
	];
}

/**
 * Resolves to a notice for both the user and the agent, or to "" if nothing has changed. A session file or a repository
 * that cannot be read is skipped, because the handoff is usable without it.
 */
export async function describeDrift(
	root: string | undefined,
	handoff: Handoff,
	record: StoredRecord | undefined,
): Promise<string> {
	const savedAt = Date.parse(getSavedEvent(handoff).at);
	const sessionFile = record?.chain.at(-1);
	const fields = await Promise.all([
		sessionFile ? describeSessionDrift(sessionFile, savedAt).catch(() => []) : [],
		root && handoff.commit ? describeGitDrift(root, handoff, savedAt).catch(() => []) : [],
	]);
	const details = formatFields(fields.flat());
	return details && `This handoff may be out of date. Since it was saved:\n${details}`;
}
