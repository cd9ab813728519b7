// Detects a model request that has produced no output for a given time.

import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";

/**
 * Calls `onTimeout` for each of the agent's requests that has no output after `timeoutMs`. Returns a function that
 * stops watching.
 */
export function watchForSlowResponse(pi: ExtensionAPI, timeoutMs: number, onTimeout: () => void): () => void {
	let timer: NodeJS.Timeout | undefined;
	const cancelTimer = (): void => clearTimeout(timer);
	const restartTimer = (): void => {
		cancelTimer();
		timer = setTimeout(onTimeout, timeoutMs).unref();
	};
	const subscriptions = new DisposableStack();
	subscriptions.defer(cancelTimer);
	subscriptions.defer(pi.on("before_provider_request", restartTimer));
	subscriptions.defer(pi.on("message_update", cancelTimer));
	subscriptions.defer(pi.on("message_end", cancelTimer));
	subscriptions.defer(pi.on("session_shutdown", cancelTimer));
	return () => subscriptions.dispose();
}
