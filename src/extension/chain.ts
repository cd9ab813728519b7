// Connects the chain to the running session: announces its successor, and sends and receives side task reports.

import { resolve } from "node:path";
import type { ExtensionContext, SessionEntry } from "@earendil-works/pi-coding-agent";
import { ChainGraph } from "../chain/graph.ts";
import { drainInbox, postReport } from "../chain/report-inbox.ts";
import { buildSideTaskReport, findSideTask, type SideTask } from "../chain/side-task.ts";
import { summarizeSession } from "../chain/summary.ts";
import { formatSessionName, formatStartTime } from "../chain/table.ts";
import { ENTRY, getEntryData, type ReportData } from "../transcript/pi/entries.ts";
import { getErrorMessage } from "../utils/errors.ts";
import { importModule } from "../utils/lazy-import.ts";
import { getInboxDirectory } from "../utils/paths.ts";
import { formatCount } from "../utils/text.ts";
import { createCurrentRedactor } from "./redaction.ts";
import type { Session } from "./session.ts";
import { getCurrentTranscript } from "./transcript.ts";
import { assertAgentIdle } from "./ui/dialogs.ts";

/** Creates the graph around the current session. Throws if the session has no file. */
export function createChainGraph({ sessionManager: manager }: ExtensionContext): ChainGraph {
	const file = manager.getSessionFile();
	if (!file) throw new Error("Pi is running with --no-session, so this session is not linked to other sessions.");
	const current = summarizeSession(resolve(file), { header: manager.getHeader(), entries: manager.getEntries() });
	return new ChainGraph(current, manager.getSessionDir());
}

const MAX_SUCCESSOR_NAME_LENGTH = 70;

/** Notifies the user, on resuming a session, of the session in which its work continued. */
export function announceSuccessor(session: Session): void {
	const graph = createChainGraph(session.ctx);
	const successors = graph.getPreferredSuccessors(graph.current);
	const newest = successors.at(-1);
	if (!newest) return;
	const destinationText = `on ${formatStartTime(newest)}. The work continued in "${formatSessionName(newest, createCurrentRedactor(session), MAX_SUCCESSOR_NAME_LENGTH)}"`;
	const navigationHint =
		successors.length > 1
			? `, and ${formatCount(successors.length - 1, "other session")} began here too. /sh-chain shows them.`
			: ". /sh-chain next opens that session, and /sh-chain last the newest one.";
	// Sent as a warning, because Pi replaces an info notice with the next one.
	if (!newest.isTakeover)
		session.notifyUser(`This session was handed off ${destinationText}${navigationHint}`, "warning");
	else session.notifyUser(`A handoff saved here was taken over ${destinationText}${navigationHint}`);
}

const MAX_ORIGIN_NAME_LENGTH = 60;

async function closeSideTaskHandoff({ dataDirectory, ctx }: Session, { handoffId }: SideTask): Promise<void> {
	if (!handoffId) return;
	const { createShelfContext } = await importModule(() => import("../shelf/context.ts"));
	const { closeReturnedSideTask } = await importModule(() => import("../shelf/actions/thread.ts"));
	await closeReturnedSideTask(await createShelfContext(dataDirectory, ctx.cwd, "pi"), handoffId);
}

/** Runs `/sh --return REMARK`: posts the report to the origin session's inbox once, and closes the handoff. */
export async function returnSideTask(session: Session, remark: string): Promise<void> {
	const { ctx, pi, dataDirectory } = session;
	assertAgentIdle(ctx, "/sh --return");
	const graph = createChainGraph(ctx);
	const sideTask = findSideTask(graph, getCurrentTranscript(ctx));
	const report = await buildSideTaskReport(sideTask, remark, dataDirectory);
	const originName = `"${formatSessionName(sideTask.origin, createCurrentRedactor(session), MAX_ORIGIN_NAME_LENGTH)}"`;
	const isAlreadySent = ctx.sessionManager
		.getEntries()
		.some((entry) => getEntryData<ReportData>(entry, ENTRY.reportSent)?.id === report.id);
	if (!isAlreadySent) {
		postReport(getInboxDirectory(dataDirectory, sideTask.origin.id), report);
		pi.appendEntry(ENTRY.reportSent, { version: 1, id: report.id });
	}
	// Also runs for a repeated report, in case the first attempt was interrupted. A failure does not undo the report.
	await session.runAndReportErrors(() => closeSideTaskHandoff(session, sideTask));
	if (isAlreadySent)
		return session.notifyUser(`The report has already gone to ${originName}, and there is nothing new to report.`);
	const navigationHint =
		graph.findPredecessor(graph.current) === sideTask.origin
			? "/sh-chain back opens that session"
			: "/sh-chain lists that session";
	session.notifyUser(
		`Returned a report to ${originName}. The agent there will read it with your next prompt. ${navigationHint}.`,
	);
}

function containsReport(entries: readonly SessionEntry[], id: string): boolean {
	return entries.some(
		(entry) =>
			entry.type === "custom_message" && entry.customType === ENTRY.report && (entry.details as ReportData).id === id,
	);
}

/**
 * Adds the reports in `inboxDirectory` to the session without starting a turn. The agent must be idle. Returns false if
 * a report could not be read or stored.
 */
export function receiveReports(session: Session, inboxDirectory: string): boolean {
	const isStored = (id: string): boolean => containsReport(session.ctx.sessionManager.getEntries(), id);
	const errors = drainInbox(inboxDirectory, ({ text: content, ...details }) => {
		if (isStored(details.id)) return;
		session.pi.sendMessage({ customType: ENTRY.report, content, display: true, details }, { triggerTurn: false });
		if (!isStored(details.id))
			throw new Error("A side task report could not be saved. It will be retried when the session is next opened.");
	});
	for (const error of errors) session.notifyUser(getErrorMessage(error), "error");
	return errors.length === 0;
}
