// Access to Pi's command context, which is needed to wait for the agent, switch sessions and keep a headless Pi
// running.

import assert from "node:assert";
import type { ExtensionCommandContext } from "@earendil-works/pi-coding-agent";
import type { Session } from "../session.ts";
import type { SessionServices } from "./attempt.ts";

/**
 * Provides a command context to code that does not run in a command. In print and JSON mode, it also keeps a command
 * pending until the handoff is done, because Pi exits as soon as its prompt or command returns.
 */
export class CommandContextProvider {
	readonly #getServices: () => SessionServices;
	readonly #isBusy: () => boolean;
	readonly #hasUI: boolean;
	#command: { readonly session: Session; readonly ctx: ExtensionCommandContext } | undefined;
	#pendingTaskCount = 0;
	/**
	 * Resolves the pending keep-alive command. One command serves all hops, because each pending command would retain its
	 * session in memory.
	 */
	#releaseKeepAlive: (() => void) | undefined;
	/** Set from sending the keep-alive command until Pi starts it. */
	#keepAliveStarted: Promise<void> | undefined;
	readonly #idleWaiters = new Set<() => void>();

	/** `getServices` returns the services of the current session. `isBusy` returns true while a handoff is running. */
	constructor(getServices: () => SessionServices, isBusy: () => boolean) {
		this.#getServices = getServices;
		this.#isBusy = isBusy;
		this.#hasUI = getServices().session.ctx.hasUI;
	}

	/** Stores `commandCtx`. Without it, runs an internal command to get a context, unless the current session has one. */
	async acquire(commandCtx?: ExtensionCommandContext): Promise<void> {
		const { session, internalCommands } = this.#getServices();
		if (commandCtx) this.#command = { session, ctx: commandCtx };
		else if (this.#command?.session !== session)
			await new Promise<void>((resolve) => internalCommands.run(async (ctx) => resolve(this.acquire(ctx))));
	}

	/** The context that `acquire` stored. */
	get ctx(): ExtensionCommandContext {
		assert(this.#command, "acquire() must be called before ctx is read");
		return this.#command.ctx;
	}

	/** Resolves when the agent is idle or the session is closed. */
	async waitForIdle(): Promise<void> {
		await this.#keepAliveStarted;
		const [session, ctx] = [this.#command?.session, this.ctx];
		while (session?.isOpen && !ctx.isIdle()) {
			// Pi resolves `waitForIdle` only after the keep-alive command returns, so that command wakes the waiters itself.
			await new Promise<void>((resolve) => {
				this.#idleWaiters.add(resolve);
				ctx.waitForIdle().then(() => resolve(void this.#idleWaiters.delete(resolve)));
			});
		}
	}

	/** Keeps a headless Pi running until `task` settles. A rejection is reported to the user. */
	keepAliveFor(task: Promise<void>): void {
		this.#pendingTaskCount++;
		void this.#getServices()
			.session.runAndReportErrors(() => task)
			.then(() => {
				this.#pendingTaskCount--;
				this.#releaseIfDone();
			});
	}

	/** Resolves when no work is pending and the agent is idle, or immediately if Pi has a UI. Await it in a command. */
	async keepAliveInCommand(): Promise<void> {
		if (this.#hasUI) return;
		await new Promise<void>((resolve) => {
			this.#releaseKeepAlive = resolve;
			this.#releaseIfDone();
		});
	}

	/**
	 * Starts a keep-alive command if work is pending and none is running. Call it in `agent_settled`: Pi runs a command
	 * that is sent from there before the settled prompt returns.
	 */
	keepAliveAfterSettling(): void {
		if (this.#hasUI) return;
		setImmediate(() => this.#releaseIfDone());
		if (!this.#hasPendingWork() || this.#releaseKeepAlive || this.#keepAliveStarted) return;
		this.#keepAliveStarted = new Promise((resolve) => {
			this.#getServices().internalCommands.run(() => {
				this.#keepAliveStarted = undefined;
				resolve();
				for (const resolveWaiter of this.#idleWaiters) resolveWaiter();
				this.#idleWaiters.clear();
				return this.keepAliveInCommand();
			});
		});
	}

	#hasPendingWork(): boolean {
		return this.#isBusy() || this.#pendingTaskCount > 0;
	}

	#releaseIfDone(): void {
		const { isOpen, ctx } = this.#getServices().session;
		if (this.#hasPendingWork() || (isOpen && !ctx.isIdle())) return;
		this.#releaseKeepAlive?.();
		this.#releaseKeepAlive = undefined;
	}
}
