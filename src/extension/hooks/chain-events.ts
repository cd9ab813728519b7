// Watches for side task reports and for reopened sessions that were handed off. Loaded at start-up, so it only checks
// whether there is work and imports the rest on demand.

import { existsSync, readdirSync } from "node:fs";
import { resolve } from "node:path";
import { importModule } from "../../utils/lazy-import.ts";
import { getInboxDirectory } from "../../utils/paths.ts";
import type { Session } from "../session.ts";

const POLL_INTERVAL_MS = 500;
/** Lets Pi render the conversation before the notice. */
const NOTICE_DELAY_MS = 50;

/** Returns true if another session names this one as its parent. It reads only the sessions' headers. */
async function hasChildSession({ ctx: { sessionManager, cwd } }: Session): Promise<boolean> {
	const [file = "", sessionDirectory] = [sessionManager.getSessionFile(), sessionManager.getSessionDir()];
	const { readParentLinks } = await importModule(() => import("../../chain/graph.ts"));
	return [...readParentLinks({ file, cwd }, sessionDirectory).values()].includes(resolve(file));
}

/** Returns true if a handoff has already moved this session's work to another one. A side task does not count. */
export async function wasHandedOff(session: Session): Promise<boolean> {
	if (!(await hasChildSession(session))) return false;
	const graph = (await importModule(() => import("../chain.ts"))).createChainGraph(session.ctx);
	return graph.getPreferredSuccessors(graph.current).some(({ isTakeover }) => !isTakeover);
}

/**
 * Polls the session's inbox for side task reports, and notifies the user if a reopened session has a successor.
 * Interval polling stops if a report cannot be stored.
 */
export function watchChain(session: Session, isHandingOff: () => boolean): void {
	const { pi } = session;
	let timer: NodeJS.Timeout | undefined;
	// A report delivered during a run would steer the agent.
	const canReceiveReports = (): boolean => session.isOpen && session.ctx.isIdle() && !isHandingOff();
	const pollInbox = ({ isPrompted = false } = {}): Promise<void> =>
		session.runAndReportErrors(async () => {
			if (!canReceiveReports()) return;
			const inbox = getInboxDirectory(session.dataDirectory, session.ctx.sessionManager.getSessionId());
			if (!existsSync(inbox) || readdirSync(inbox).length === 0) return;
			// A prompt moves the branch anyway. Otherwise the report waits for whichever process continues the session.
			if (!isPrompted && session.hasNewerEntriesOnDisk()) return;
			const { receiveReports } = await importModule(() => import("../chain.ts"));
			if (canReceiveReports() && !receiveReports(session, inbox)) clearInterval(timer);
		});
	const announceIfHandedOff = async (): Promise<void> => {
		if (!session.isOpen || !(await hasChildSession(session))) return;
		const { announceSuccessor } = await importModule(() => import("../chain.ts"));
		if (session.isOpen) announceSuccessor(session);
	};

	pi.on("session_start", ({ reason }, { sessionManager }) => {
		if (["startup", "resume"].includes(reason) && existsSync(sessionManager.getSessionFile() ?? ""))
			setTimeout(() => session.runAndReportErrors(announceIfHandedOff), NOTICE_DELAY_MS).unref();
		timer = setInterval(pollInbox, POLL_INTERVAL_MS).unref();
		return pollInbox();
	});
	// A prompt that arrives between two polls may refer to the report.
	pi.on("input", () => pollInbox({ isPrompted: true }));
	pi.on("session_shutdown", () => clearInterval(timer));
}
