// The two lines that summarize a dossier in a session's name, its card and its notice: the task and the next step.

import { isEmptyNote } from "../record/rules.ts";
import { findFirstRequest } from "../record/user-messages.ts";
import type { StoredRecord } from "../transcript/record-format.ts";
import { summarizeMarkdown } from "../utils/markdown.ts";
import { formatPreview } from "../utils/text.ts";
import { formatEndingNotice } from "./sections.ts";

/** Stored in journals and in hop entries. */
export interface DossierSummary {
	/** The newest goal or Task note, or else the user's first request. */
	readonly task: string;
	/**
	 * The line that a waiting session shows: an abnormal ending of the last turn, an open question or the proposed next
	 * step, in that order of precedence. Empty if there is none.
	 */
	readonly next: string;
}

/** The notes of a new dossier, or those of a `ParsedDossier`. */
interface SummarySource {
	readonly goal: string;
	getNote(title: string): string;
}

function describeNextStep({ getNote }: SummarySource, record: Partial<StoredRecord>): string {
	const notice = formatEndingNotice(record.ending);
	if (notice) return notice;
	const question = record.lastReply?.text.match(/[^\n.!?]{0,300}[?？][*_"')\s]*$/)?.[0] ?? record.openQuestion?.text;
	if (question) return `Open question: ${formatPreview(question, 300)}`;
	for (const [title, label] of [
		["Open questions", "Open question"],
		["Next step", "Proposed next step"],
	] as const) {
		if (!isEmptyNote(getNote(title))) return `${label}: ${formatPreview(getNote(title), 300)}`;
	}
	return "";
}

export function summarizeDossier(source: SummarySource, record: Partial<StoredRecord> = {}): DossierSummary {
	const { words = [], notes, notedPlaces = 0 } = record;
	const earlierGoal = words.findLast(({ kind, place }) => kind === "goal" && place >= notedPlaces)?.text;
	const task =
		source.goal || source.getNote("Task") || earlierGoal || notes?.sections?.Task || findFirstRequest(words)?.text;
	return { task: summarizeMarkdown(task ?? record.approvedPlan?.text ?? ""), next: describeNextStep(source, record) };
}
