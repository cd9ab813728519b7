// An append-only list whose readers can wait for a matching item.
import { EventEmitter, once } from "node:events";

export class EventLog {
	/** The maximum duration of one `waitFor` call. */
	static timeoutMs = 45_000;
	items = [];
	#endController = new AbortController();
	#emitter = new EventEmitter().setMaxListeners(0);

	add(item) {
		this.items.push(item);
		this.#emitter.emit("added");
	}

	/** Marks the log as complete. A `waitFor` call that finds no match then rejects immediately. */
	end() {
		this.#endController.abort();
	}

	/**
	 * Resolves to the first item at or after `startIndex` that satisfies `predicate`. Rejects on timeout or after
	 * `end()`, with the text of `getDiagnostics()` in the error message.
	 */
	async waitFor(predicate, startIndex = 0, getDiagnostics = () => "") {
		const timeout = AbortSignal.timeout(EventLog.timeoutMs);
		const signal = AbortSignal.any([timeout, this.#endController.signal]);
		for (let index = startIndex; ; index++) {
			if (index >= this.items.length) {
				await once(this.#emitter, "added", { signal }).catch((cause) => {
					const reason = timeout.aborted ? `Timed out waiting for ${predicate}` : "Pi has exited.";
					throw new Error(`${reason}\n${getDiagnostics().trim()}`, { cause });
				});
			}
			if (predicate(this.items[index])) return this.items[index];
		}
	}
}
