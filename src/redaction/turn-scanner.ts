// Finds the secrets that the texts of turns identify by their context. This is the slowest step for a large session, so
// a worker thread can do it while the session is still being read.

import { getCompileCacheDir } from "node:module";
import { MessageChannel, type MessagePort, receiveMessageOnPort, Worker } from "node:worker_threads";
import type { ToolCall, ToolResultTurn, Turn } from "../transcript/types.ts";
import { collectStrings } from "../utils/text.ts";
import { findDistinctiveSecrets } from "./detectors/distinctive.ts";

const MAX_SHORT_ARGUMENT_LENGTH = 300;
/** In characters. */
const MIN_BATCH_LENGTH = 100_000;

const isLongString = (value: unknown): boolean => typeof value === "string" && value.length > MAX_SHORT_ARGUMENT_LENGTH;
const omitLongString = (_key: string, value: unknown): unknown => (isLongString(value) ? "" : value);

interface ScanThread {
	readonly worker: Worker;
	/** Takes a batch of texts, and returns its secrets. */
	readonly port: MessagePort;
}

function startScanThread(): ScanThread {
	const { port1: port, port2: workerPort } = new MessageChannel();
	const worker = new Worker(new URL("scan-worker.ts", import.meta.url), {
		workerData: workerPort,
		transferList: [workerPort],
		// A worker does not inherit the compile cache, without which it starts three times as slowly.
		env: { NODE_COMPILE_CACHE: getCompileCacheDir() ?? "" },
		// The worker retains nothing, so a larger heap would only cost page faults.
		resourceLimits: { maxYoungGenerationSizeMb: 4 },
	});
	// After an error, `findSecrets` scans the remaining batches. Node.js refuses TypeScript below `node_modules`.
	worker.on("error", () => {}).unref();
	return { worker, port };
}

/** Collects texts in batches. The result never depends on the worker, which only scans batches ahead of time. */
export class TurnScanner {
	readonly #secrets = new Set<string>();
	/** The unscanned texts. The worker has received every batch but `#openBatch`. */
	readonly #fullBatches: string[][] = [];
	#openBatch: string[] = [];
	#openBatchLength = 0;
	/** Skips most repeated texts. A Set would find all of them, but would spend a quarter of the time on hashing. */
	readonly #lastTextByLength = new Map<number, string>();
	readonly #earlyResults: ToolResultTurn[] = [];
	#thread: ScanThread | undefined;

	constructor({ useWorker = false } = {}) {
		this.#thread = useWorker ? startScanThread() : undefined;
	}

	/** Adds the output of a result that has just been read. It is not scanned again when its turn is added. */
	addEarlyResult(result: ToolResultTurn): void {
		this.#earlyResults.push(result);
		this.#addText(result.text);
	}

	addTurns(turns: readonly Turn[]): void {
		const earlyTextsById = new Map<string, string>();
		for (const { id, text } of this.#earlyResults.splice(0)) earlyTextsById.set(id, text);
		for (const turn of turns) this.#addTurn(turn, earlyTextsById);
	}

	#addTurn(turn: Turn, earlyTextsById: ReadonlyMap<string, string>): void {
		if (turn.type === "result") {
			if (earlyTextsById.get(turn.id) !== turn.text) this.#addText(turn.text);
			for (const { call, outcome } of turn.nested) {
				this.#addCall(call);
				this.#addText(outcome?.text ?? "");
			}
		} else if (turn.type === "reply") {
			this.#addText(turn.text);
			for (const call of turn.calls) this.#addCall(call);
		} else if (turn.type === "prompt") {
			this.#addText(turn.text);
			this.#addText(turn.rawText ?? "");
		} else if (turn.type === "userCommand") {
			this.#addText(turn.command);
			this.#addText(turn.output);
		} else if (turn.type === "notice" || turn.type === "summary") this.#addText(turn.text);
	}

	/** Returns the secrets in all texts so far, and stops the worker. */
	findSecrets(): ReadonlySet<string> {
		const batches = [...this.#fullBatches.splice(0), this.#openBatch];
		// The worker proceeds from the first batch and this thread from the last, until they meet.
		const secretsByBatch: string[][] = [];
		for (let start = 0, end = batches.length; start < end;) {
			const reply = this.#thread && receiveMessageOnPort(this.#thread.port);
			if (reply) secretsByBatch[start++] = reply.message;
			else secretsByBatch[--end] = (batches[end] as string[]).flatMap(findDistinctiveSecrets);
		}
		for (const secret of secretsByBatch.flat()) this.#secrets.add(secret);
		void this.#thread?.worker.terminate();
		[this.#thread, this.#openBatch, this.#openBatchLength] = [undefined, [], 0];
		this.#lastTextByLength.clear();
		return this.#secrets;
	}

	/**
	 * Short arguments are scanned together as JSON, because a key or the previous argument may identify them. Strings
	 * that are long, or that JSON would escape, are scanned separately.
	 */
	#addCall({ args }: ToolCall): void {
		const strings = collectStrings(args);
		this.#addText(JSON.stringify(args, strings.some(isLongString) ? omitLongString : undefined));
		for (const text of strings) if (isLongString(text) || /["\\\n]/.test(text)) this.#addText(text);
	}

	#addText(text: string): void {
		if (!text || this.#lastTextByLength.get(text.length) === text) return;
		this.#lastTextByLength.set(text.length, text);
		this.#openBatch.push(text);
		this.#openBatchLength += text.length;
		if (this.#openBatchLength < MIN_BATCH_LENGTH) return;
		this.#thread?.port.postMessage(this.#openBatch);
		this.#fullBatches.push(this.#openBatch);
		[this.#openBatch, this.#openBatchLength] = [[], 0];
	}
}
