// Ties an action to what the user saw before confirming it: a reviewed send, or a handoff's state.

import type { SendProposal } from "../shelf/actions/send.ts";
import { ConflictError, NotFoundError } from "../shelf/errors.ts";
import type { Handoff } from "../shelf/handoff.ts";
import { formatPreview } from "../utils/text.ts";

/** The handoff's events differ from those that the caller saw. */
export class OutdatedStateError extends ConflictError {
	/** The current number of events. The message describes the new ones, so the caller may confirm against it. */
	readonly eventCount: number;

	constructor({ id, events }: Handoff, seenEventCount: number) {
		const newEvents = events
			.slice(seenEventCount)
			.map(
				({ type, to, by, text }) =>
					`\n${type}${to ? ` to ${to}` : ""} by ${by.name}${text ? `: ${formatPreview(text, 300)}` : ""}`,
			);
		super(`Nothing was done, because handoff ${id} has changed:${newEvents.join("")}\nConfirm again to proceed.`, {
			handoffId: id,
		});
		this.eventCount = events.length;
	}
}

/** Throws an OutdatedStateError if `seenEventCount` is given and differs from the handoff's number of events. */
export function assertEventCount(handoff: Handoff, seenEventCount: number | undefined): void {
	if (seenEventCount !== undefined && seenEventCount !== handoff.events.length)
		throw new OutdatedStateError(handoff, seenEventCount);
}

/** Limits the unconfirmed send proposals in memory. Each can hold several megabytes of changes. */
const MAX_PROPOSALS = 10;

/** The send proposals that wait for confirmation, by a random id. */
export class PendingSends {
	readonly #proposals = new Map<string, SendProposal>();

	/** Stores `proposal` and returns its id. Discards the oldest proposals beyond `MAX_PROPOSALS`. */
	add(proposal: SendProposal): string {
		const id = crypto.randomUUID();
		this.#proposals.set(id, proposal);
		for (const expiredId of [...this.#proposals.keys()].slice(0, -MAX_PROPOSALS)) this.#proposals.delete(expiredId);
		return id;
	}

	get(id: string): SendProposal {
		const proposal = this.#proposals.get(id);
		if (!proposal) throw new NotFoundError("This proposal was used or has expired. Create a new proposal.");
		return proposal;
	}

	/**
	 * Passes the proposal to `execute`, and removes it meanwhile, so that concurrent requests send it once. After a
	 * failure it can be confirmed again, unless a conflict shows that it is outdated.
	 */
	async confirm<Result>(id: string, execute: (proposal: SendProposal) => Promise<Result>): Promise<Result> {
		const proposal = this.get(id);
		this.#proposals.delete(id);
		try {
			return await execute(proposal);
		} catch (error) {
			if (!(error instanceof ConflictError)) this.#proposals.set(id, proposal);
			throw error;
		}
	}
}
