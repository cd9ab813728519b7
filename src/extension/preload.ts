// Loads the handoff's code in advance in a large session, at moments when Pi has nothing else to do. Errors are ignored
// here and reported by /sh.

import { importModule } from "../utils/lazy-import.ts";
import type { SessionServices } from "./handoff/attempt.ts";
import { LARGE_CONTEXT_TOKENS } from "./hooks/context-usage.ts";
import { watchForSlowResponse } from "./hooks/response-timer.ts";

/** After this long without a run, or without output for a request, Pi is assumed to have nothing else to do. */
const PRELOAD_DELAY_MS = 300;

function preloadController(): void {
	importModule(() => import("./handoff/controller.ts")).catch(() => {});
}

async function preloadCompaction(): Promise<void> {
	await importModule(() => import("./compaction/automatic.ts"));
	await (await importModule(() => import("./notes/service.ts"))).loadWriterModules();
}

/**
 * Preloads the controller and the compaction while Pi waits for the model. An idle Pi also warms up the dossier code,
 * once, unless `hasController` shows that the code is already in use.
 */
export function registerPreloading(
	{ session, settings, contextUsage }: Pick<SessionServices, "session" | "settings" | "contextUsage">,
	hasController: () => boolean,
): void {
	const { pi } = session;
	let isWarmedUp = false;
	const warmUpIfIdle = async (isLarge: () => boolean): Promise<void> => {
		if (isWarmedUp || hasController() || !session.isOpen) return;
		if (!session.ctx.hasUI || !session.ctx.isIdle() || !isLarge()) return;
		isWarmedUp = true;
		preloadController();
		const { warmUpDossierCode } = await importModule(() => import("./handoff/warm-up.ts"));
		await warmUpDossierCode(session, settings);
	};
	const scheduleWarmUp = (isLarge: () => boolean): void => {
		setTimeout(() => warmUpIfIdle(isLarge).catch(() => {}), PRELOAD_DELAY_MS).unref();
	};
	// Pi's count traverses the whole session, so it is used only at the start, when the monitor has no count yet.
	pi.on("session_start", () =>
		scheduleWarmUp(() => (session.ctx.getContextUsage()?.tokens ?? 0) >= LARGE_CONTEXT_TOKENS),
	);
	pi.on("agent_settled", () => scheduleWarmUp(() => contextUsage.isLarge));

	const stopWatching = watchForSlowResponse(pi, PRELOAD_DELAY_MS, () => {
		if (!contextUsage.isLarge) return;
		stopWatching();
		preloadController();
		if (settings.current.compaction === "dossier") preloadCompaction().catch(() => {});
	});
}
