// Held prompts: their limits and their ordered delivery.

import PQueue from "p-queue";
import type { ImageContent } from "../transcript/pi/entries.ts";
import { sumBy } from "../utils/text.ts";

/** A prompt received during a handoff, unmodified. Stored in the journal. */
export interface HeldPrompt {
	readonly id: string;
	readonly text: string;
	readonly images: readonly ImageContent[];
	readonly source: "typed" | "extension";
	/** The typed segments of `text`, if the rest was pasted. */
	readonly byHand?: readonly string[];
}

const MAX_HELD_PROMPTS = 1000;
const MAX_HELD_MEGABYTES = 100;

const getPromptSize = ({ text, images }: HeldPrompt): number => text.length + sumBy(images, ({ data }) => data.length);

/** Throws if adding `nextPrompt` would exceed the count limit or the size limit. */
export function assertQueueCapacity(heldPrompts: readonly HeldPrompt[], nextPrompt: HeldPrompt): void {
	if (heldPrompts.length >= MAX_HELD_PROMPTS) throw new Error(`a handoff holds at most ${MAX_HELD_PROMPTS} prompts`);
	if (sumBy([...heldPrompts, nextPrompt], getPromptSize) > MAX_HELD_MEGABYTES * 1e6) {
		throw new Error(`a handoff holds at most ${MAX_HELD_MEGABYTES} MB of prompts and images`);
	}
}

/**
 * Returns the leading prompts that can be written directly to the new session, so that its first request includes them.
 * Stops at a skill, prompt template or image, which Pi must expand or resize. The last prompt is never included,
 * because sending it starts the agent.
 */
export function selectDirectlyWritablePrompts(heldPrompts: readonly HeldPrompt[]): readonly HeldPrompt[] {
	// If no prompt matches, the index is -1, which excludes only the last prompt.
	return heldPrompts.slice(
		0,
		heldPrompts.findIndex(({ text, images }) => text.startsWith("/") || images.length > 0),
	);
}

/**
 * Sends prompts one at a time, in order. After a failure, all later prompts are rejected unsent to preserve the order.
 */
export class PromptQueue {
	readonly #send: (prompt: HeldPrompt) => Promise<void>;
	readonly #queue = new PQueue({ concurrency: 1 });
	/** Aborted with the first error, because p-queue would otherwise continue with the next prompt. */
	readonly #failure = new AbortController();

	/** `send` must resolve when the prompt is stored in the session. */
	constructor(send: (prompt: HeldPrompt) => Promise<void>) {
		this.#send = send;
	}

	/** Resolves when `prompt` is stored. Rejects with the first error if this or an earlier prompt fails. */
	deliver(prompt: HeldPrompt): Promise<void> {
		const task = async (): Promise<void> => {
			// p-queue starts the first task synchronously, which would call Pi from inside the caller's dispatch.
			await Promise.resolve();
			try {
				await this.#send(prompt);
			} catch (error) {
				this.#failure.abort(error);
				throw error;
			}
		};
		return this.#queue.add(task, { signal: this.#failure.signal });
	}
}
