// Access to the hooks of other extensions. Pi's extension API neither runs them for our requests nor shows what they
// did before or after our own hook, so this module uses Pi's `ExtensionRunner`. No other module does.

import type { Api, Model, ModelsSimpleStreamOptions } from "@earendil-works/pi-ai";
import {
	type ContextEvent,
	type Extension,
	type ExtensionAPI,
	type ExtensionContext,
	ExtensionRunner,
	type InputEvent,
	type InputEventResult,
	type SessionBeforeCompactEvent,
	type SessionBeforeCompactResult,
} from "@earendil-works/pi-coding-agent";
import { SH_COMMAND_DESCRIPTION } from "../transcript/pi/entries.ts";

export type AgentMessage = ContextEvent["messages"][number];

/** Surrounds all extensions' hooks for one event. `runHooks` runs them in load order, and resolves to their result. */
type Interceptor<Input, Output = Input> = (
	input: Input,
	runHooks: (input: Input) => Promise<Output>,
) => Promise<Output>;

export interface Interceptors {
	readonly input: Interceptor<InputEvent, InputEventResult>;
	/** For `context` and `context_with_system`. */
	readonly context: Interceptor<AgentMessage[]>;
	/** For `before_provider_request`. */
	readonly payload: Interceptor<unknown>;
	/** For `session_before_compact`. */
	readonly compaction: (
		event: SessionBeforeCompactEvent,
		runHooks: () => Promise<CompactionDecision>,
	) => Promise<SessionBeforeCompactResult | undefined>;
}

/** The result that Pi would use for `session_before_compact`. */
export interface CompactionDecision {
	readonly result?: SessionBeforeCompactResult;
	/** The file of the extension that returned it, unless that is this extension. */
	readonly otherExtensionPath?: string;
}

/** The events whose hooks can change or block each kind of data. */
const EVENTS_BY_STAGE = {
	input: ["input", "message_end"],
	context: ["context", "context_with_system"],
	payload: ["before_provider_request"],
} as const;

/** Returns the runner that created `ctx`, by observing which runner answers `ctx.hasUI`. It leaves Pi unchanged. */
function findRunner(ctx: ExtensionContext): ExtensionRunner | undefined {
	const { prototype } = ExtensionRunner;
	const { hasUI } = prototype;
	let runner: ExtensionRunner | undefined;
	prototype.hasUI = function (this: ExtensionRunner): boolean {
		runner = this;
		return hasUI.call(this);
	};
	try {
		void ctx.hasUI;
	} finally {
		prototype.hasUI = hasUI;
	}
	return runner;
}

const isOtherExtension = ({ commands }: Extension): boolean =>
	commands.get("sh")?.description !== SH_COMMAND_DESCRIPTION;

/** The hooks of one session's extensions. */
export class HookPipeline {
	readonly #interceptors: Interceptors;
	#connection: { runner: ExtensionRunner; runContextHooks: ExtensionRunner["emitContext"] } | undefined;
	#interceptedInputCount = 0;
	/** The files of the extensions whose commands have run in this session. */
	readonly #usedExtensionPaths = new Set<string>();

	/** The messages that extensions have queued for the next run. Pi drops them in a session switch. */
	nextTurnMessages: Parameters<ExtensionAPI["sendMessage"]>[0][] = [];

	constructor(interceptors: Interceptors) {
		this.#interceptors = interceptors;
	}

	/** Installs the interceptors in the runner of `ctx`. If Pi's runner cannot be found, `assertConnected` throws. */
	connect(ctx: ExtensionContext): void {
		const runner = findRunner(ctx);
		if (!runner || runner === this.#connection?.runner) return;
		const { input, context, payload, compaction } = this.#interceptors;
		const emitInput = runner.emitInput.bind(runner);
		const emitContext = runner.emitContext.bind(runner);
		const emitPayload = runner.emitBeforeProviderRequest.bind(runner);
		runner.emitInput = (text, images, source, streamingBehavior) =>
			input({ type: "input", text, images, source, streamingBehavior }, (event) => {
				this.#interceptedInputCount++;
				return emitInput(event.text, event.images, event.source, event.streamingBehavior).finally(
					() => this.#interceptedInputCount--,
				);
			});
		runner.emitContext = (messages) => context(messages, emitContext);
		runner.emitBeforeProviderRequest = (originalPayload) => payload(originalPayload, emitPayload);
		const emit = runner.emit.bind(runner);
		runner.emit = ((event: Parameters<typeof emit>[0]) =>
			event.type === "session_before_compact"
				? compaction(event, () => this.#runCompactionHooks(event))
				: emit(event)) as typeof emit;
		const getCommand = runner.getCommand.bind(runner);
		runner.getCommand = (name) => {
			const command = getCommand(name);
			if (command) this.#usedExtensionPaths.add(command.sourceInfo.path);
			return command;
		};
		const { runtime } = runner as unknown as { runtime: Pick<ExtensionAPI, "sendMessage"> };
		const { sendMessage } = runtime;
		runtime.sendMessage = (message, options) => {
			if (options?.deliverAs === "nextTurn") this.nextTurnMessages.push(message);
			sendMessage(message, options);
		};
		this.#connection = { runner, runContextHooks: emitContext };
	}

	/** Handles our own `input` event. A prompt that arrives before `connect` can only be intercepted from there. */
	async onInputEvent(event: InputEvent): Promise<InputEventResult | undefined> {
		if (this.#interceptedInputCount > 0) return undefined;
		return this.#interceptors.input(event, async () => ({ action: "continue" }));
	}

	/** Throws unless the hooks can be reached, because a handoff must not bypass them. */
	assertConnected(): void {
		this.#getConnection();
	}

	/** Returns true if another extension has a hook that may change the data of `stage`. */
	hasOtherHooks(stage: keyof typeof EVENTS_BY_STAGE): boolean {
		const extensions = this.#connection ? this.#listOtherExtensions() : [];
		return extensions.some(({ handlers }) => EVENTS_BY_STAGE[stage].some((event) => handlers.get(event)?.length));
	}

	/** Lists the other extensions that can block tool calls, and have commands that may switch that on. */
	listToolGuards(): { path: string; commandNames: string[]; wasUsed: boolean }[] {
		return this.#listOtherExtensions()
			.filter(({ handlers, commands }) => handlers.has("tool_call") && commands.size > 0)
			.map(({ sourceInfo: { path }, commands }) => ({
				path,
				commandNames: [...commands.keys()],
				wasUsed: this.#usedExtensionPaths.has(path),
			}));
	}

	/** Lists the files of the other extensions that may supply or cancel a compaction. */
	listCompactionExtensions(): string[] {
		return this.#listOtherExtensions().flatMap(({ handlers, sourceInfo }) =>
			handlers.has("session_before_compact") ? sourceInfo.path : [],
		);
	}

	/** Returns `messages` as the model would receive them. */
	runContextHooks(messages: AgentMessage[]): Promise<AgentMessage[]> {
		return this.#getConnection().runContextHooks(messages);
	}

	/** Passes `text` through the `input` hooks of other extensions, as if the user had typed it as a prompt. */
	runInputHooks(text: string): Promise<InputEventResult> {
		const runner = this.#createOtherExtensionsRunner();
		return ExtensionRunner.prototype.emitInput.call(
			runner,
			text,
			undefined,
			getUserInputSource(runner.createContext()),
		);
	}

	/** Returns the options with which a request to `model` passes the same hooks as a request of the agent's. */
	getRequestOptions(model: Model<Api>): Required<Pick<ModelsSimpleStreamOptions, "transformHeaders">> & {
		onPayload(payload: unknown): Promise<unknown>;
	} {
		const runner = this.#createOtherExtensionsRunner(model);
		return {
			transformHeaders: (headers) => runner.emitBeforeProviderHeaders(headers),
			onPayload: (payload) => ExtensionRunner.prototype.emitBeforeProviderRequest.call(runner, payload),
		};
	}

	#getConnection(): { runner: ExtensionRunner; runContextHooks: ExtensionRunner["emitContext"] } {
		if (this.#connection) return this.#connection;
		throw new Error("This version of Pi does not let a handoff run other extensions' hooks. Update pi-blitz-handoff.");
	}

	#listExtensions(): readonly Extension[] {
		return (this.#getConnection().runner as unknown as { extensions: readonly Extension[] }).extensions;
	}

	#listOtherExtensions(): Extension[] {
		return this.#listExtensions().filter(isOtherExtension);
	}

	/** Runs the hooks as Pi does, where the last result wins and a cancellation is final, but one extension at a time. */
	async #runCompactionHooks(event: SessionBeforeCompactEvent): Promise<CompactionDecision> {
		let decision: CompactionDecision = {};
		for (const extension of this.#listExtensions()) {
			const runner = Object.create(this.#getConnection().runner, { extensions: { value: [extension] } });
			const result = (await ExtensionRunner.prototype.emit.call(runner, event)) as
				| SessionBeforeCompactResult
				| undefined;
			if (result)
				decision = { result, otherExtensionPath: isOtherExtension(extension) ? extension.sourceInfo.path : undefined };
			if (result?.cancel) break;
		}
		return decision;
	}

	/**
	 * Returns a view of the runner without this extension. Its hooks see `model` as `ctx.model`, so that a hook does not
	 * add one provider's credentials to a request for another.
	 */
	#createOtherExtensionsRunner(model?: Model<Api>): ExtensionRunner {
		const { runner } = this.#getConnection();
		const createContext = (): ExtensionContext =>
			Object.defineProperties(runner.createContext(), model ? { model: { value: model } } : {});
		return Object.create(runner, {
			extensions: { value: this.#listOtherExtensions() },
			createContext: { value: createContext },
		});
	}
}

/** Returns the `source` that Pi gives to the user's input. */
export function getUserInputSource({ mode }: ExtensionContext): InputEvent["source"] {
	return mode === "rpc" ? "rpc" : "interactive";
}
