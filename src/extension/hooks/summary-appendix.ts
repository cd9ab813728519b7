// Renders what is appended to Pi's own compaction summaries: the pinned rules and, if the summary stands in for a
// dossier that failed, the user's messages.

import { fitEarlierMessages } from "../../dossier/fit-messages.ts";
import { renderRulesBody } from "../../dossier/quote-sections.ts";
import { formatMessageLine } from "../../dossier/sections.ts";
import { buildRecord } from "../../record/build.ts";
import { limitUserMessages } from "../../record/message-limits.ts";
import { createSessionRedactor } from "../../redaction/redactor.ts";
import { mapTexts } from "../../transcript/map-texts.ts";
import { ENTRY, getEntryData } from "../../transcript/pi/entries.ts";
import { formatSection } from "../../utils/markdown.ts";
import type { Session } from "../session.ts";
import { getCurrentTranscript } from "../transcript.ts";

/** The limit for the user's messages. */
const MAX_MESSAGES = { tokens: 4000, windowShare: 0.1 };

/** Returns true if Pi wrote the compaction `entryId` because the dossier failed. */
function isFallback({ ctx }: Session, entryId: string): boolean {
	const branch = ctx.sessionManager.getBranch(entryId);
	const lastMessageIndex = branch.findLastIndex(({ type }) => type === "message");
	return branch.slice(lastMessageIndex + 1).some((entry) => getEntryData(entry, ENTRY.fallback));
}

/**
 * Returns the sections for the compaction with the timestamp `compactedAt`, or "" if none is needed. They describe that
 * time, so the text is the same in every request and the prompt cache stays valid. Later rule changes reach the agent
 * as messages.
 */
export function renderSummaryAppendix(compactedAt: number, session: Session): string {
	const { ctx, dataDirectory } = session;
	const transcript = getCurrentTranscript(ctx);
	const summaryIndex = transcript.turns.findLastIndex(
		(turn) => turn.type === "summary" && turn.timestamp === compactedAt,
	);
	const summary = transcript.turns[summaryIndex];
	// A summary with a record is a dossier, which already contains both.
	if (summary?.type !== "summary" || summary.record) return "";
	const turns = transcript.turns.slice(0, summaryIndex);
	const needsMessages = isFallback(session, summary.id);
	if (!needsMessages && buildRecord({ ...transcript, turns }).rules.length === 0) return "";

	const redactor = createSessionRedactor(dataDirectory, transcript);
	const { redactText } = redactor;
	const { rules, words, outcomes = [] } = buildRecord({ ...transcript, turns: redactor.filterTurns(turns) });
	const keptIndex = turns.findIndex(({ id }) => id === summary.firstKeptId);
	const keptIds = new Set(keptIndex < 0 ? [] : turns.slice(keptIndex).map(({ id }) => id));
	const budget = Math.min(
		MAX_MESSAGES.tokens,
		(ctx.model?.contextWindow || Number.POSITIVE_INFINITY) * MAX_MESSAGES.windowShare,
	);
	const summarizedMessages = needsMessages ? words.filter(({ id }) => !keptIds.has(id)) : [];
	const userWords = limitUserMessages(summarizedMessages, outcomes, { goal: "", budget }, redactText);
	const lines = fitEarlierMessages({ userWords, outcomes, focus: "" }, userWords.length, budget).map(formatMessageLine);
	return `\n\n${[
		formatSection(
			"Rules",
			rules.length > 0 && renderRulesBody({ pinned: mapTexts(rules, redactText), unverified: [] }),
		),
		formatSection("The user's words", lines.length > 0 && "Verbatim and in order; later words win.", ...lines),
	].join("")}`;
}
