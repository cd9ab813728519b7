// The worker thread of a `TurnScanner`. It answers each batch of texts with their secrets, in order.

import { type MessagePort, workerData } from "node:worker_threads";
import { findDistinctiveSecrets } from "./detectors/distinctive.ts";

/** Ends the thread if its scanner is abandoned, for example after a read error. */
const IDLE_TIMEOUT_MS = 30_000;

const port: MessagePort = workerData;
const idleTimer = setTimeout(() => port.close(), IDLE_TIMEOUT_MS);
port.on("message", (texts: string[]) => {
	port.postMessage(texts.flatMap(findDistinctiveSecrets));
	idleTimer.refresh();
});
