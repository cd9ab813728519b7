// Formats the sessions of a chain as the table that /sh-chain shows.

import type { RedactedText, Redactor } from "../redaction/redactor.ts";
import { formatCompactNumber, formatCount, formatPreview, sumBy } from "../utils/text.ts";
import { getHopNumber, type SessionSummary, stripHopLabel } from "./summary.ts";

const MAX_TITLE_LENGTH = 200;
const COLUMN_LABELS = ["Hop", "Began", "Tokens", "Cost"];

export interface ChainTableRow {
	readonly session: SessionSummary;
	/** The hop number, start time, tokens and cost, padded into columns. */
	readonly metrics: string;
	readonly title: string;
}

export interface ChainTable {
	readonly totals: string;
	readonly header: string;
	readonly rows: readonly ChainTableRow[];
}

const START_TIME_FORMAT = new Intl.DateTimeFormat("en-US", {
	month: "short",
	day: "2-digit",
	hour: "2-digit",
	minute: "2-digit",
	hourCycle: "h23",
});

/** Formats the start time like "Mar 05 14:30". Returns "" if it is unknown. */
export const formatStartTime = ({ startedAt }: SessionSummary): string =>
	startedAt ? START_TIME_FORMAT.format(startedAt).replace(",", "") : "";

const formatCost = (cost: number): string => (cost > 0 ? `$${cost.toFixed(cost < 0.1 ? 3 : 2)}` : "");

/** Returns the session's name as /resume shows it, redacted and truncated to `maxLength` characters. */
export function formatSessionName(
	{ name, task }: SessionSummary,
	redactor: Redactor,
	maxLength = MAX_TITLE_LENGTH,
): RedactedText {
	return redactor.redactPreview((name ?? task).trim() || "Untitled", maxLength);
}

/** Returns the task, prefixed with the custom name if there is one. That name alone is the same on every hop. */
function formatRowTitle(session: SessionSummary, redactor: Redactor): string {
	const [name, task] = [
		stripHopLabel(formatSessionName(session, redactor), getHopNumber(session.record)),
		formatSessionName({ ...session, name: undefined }, redactor),
	];
	if (!session.task) return name;
	return task.startsWith(name.replace(/…$/, "")) ? task : `${name}: ${task}`;
}

/** Returns a prefix such as "[here, taken over] ". "from hop N" marks a row whose predecessor is not the row above. */
function formatRowTags(
	session: SessionSummary,
	previousRowSession: SessionSummary | undefined,
	current: SessionSummary | undefined,
): string {
	const predecessorFile = session.record?.chain.at(-1);
	const tags = [
		session === current && "here",
		session.isTakeover && "taken over",
		current &&
			predecessorFile &&
			previousRowSession &&
			predecessorFile !== previousRowSession.file &&
			`from hop ${getHopNumber(session.record) - 1}`,
	].filter(Boolean);
	return tags.length > 0 ? `[${tags.join(", ")}] ` : "";
}

/** Builds the table of `sessions`, in the given order. The row of `current` is tagged "here". */
export function buildChainTable(
	sessions: readonly SessionSummary[],
	redactor: Redactor,
	current?: SessionSummary,
): ChainTable {
	const sumField = (field: "totalTokens" | "totalCost"): number => sumBy(sessions, (session) => session[field]);
	const resolveHopNumber = ({ file, record }: SessionSummary): number =>
		record
			? getHopNumber(record)
			: Math.max(0, ...sessions.map((descendant) => descendant.record?.chain.indexOf(file) ?? 0)) + 1;
	const cells = sessions.map((session) => [
		`${resolveHopNumber(session)}`,
		formatStartTime(session),
		session.totalTokens > 0 ? formatCompactNumber(session.totalTokens) : "",
		formatCost(session.totalCost),
	]);
	// Columns without any value are omitted.
	const columns = COLUMN_LABELS.flatMap((label, index) => {
		const width = Math.max(...cells.map((row) => row[index]?.length ?? 0));
		return width > 0 ? { label, index, width: Math.max(width, label.length) } : [];
	});
	const formatCells = (row: readonly string[]): string =>
		columns.map(({ index, width }) => (row[index] ?? "")[index === 1 ? "padEnd" : "padStart"](width)).join("  ");
	const unreadableCount = sessions.filter(({ unreadableReason }) => unreadableReason).length;
	const totals = [
		formatCount(sessions.length, "session"),
		sumField("totalTokens") > 0 && `${formatCompactNumber(sumField("totalTokens"))} tokens`,
		formatCost(sumField("totalCost")),
		unreadableCount > 0 && `${unreadableCount} not counted`,
	];
	return {
		totals: `Total: ${totals.filter(Boolean).join(" · ")}`,
		header: `${formatCells(COLUMN_LABELS)}  Task`,
		rows: sessions.map((session, rowIndex) => ({
			session,
			metrics: formatCells(cells[rowIndex] ?? []),
			title: session.unreadableReason
				? `(${formatPreview(session.unreadableReason, MAX_TITLE_LENGTH)})`
				: formatRowTags(session, sessions[rowIndex - 1], current) + formatRowTitle(session, redactor),
		})),
	};
}
