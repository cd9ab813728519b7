// Wrappers around Pi's API for one session: notifications, settings and internal commands.

import { existsSync, statSync } from "node:fs";
import { join } from "node:path";
import type { Api, Model } from "@earendil-works/pi-ai";
import {
	type ExtensionAPI,
	type ExtensionCommandContext,
	type ExtensionContext,
	getAgentDir,
} from "@earendil-works/pi-coding-agent";
import { loadSettings } from "../settings/loader.ts";
import { DEFAULT_SETTINGS, getSettingsPath, type Settings } from "../settings/settings.ts";
import { parseJson, toObject, toStringOrEmpty } from "../transcript/jsonl.ts";
import { SH_COMMAND_DESCRIPTION } from "../transcript/pi/entries.ts";
import { getErrorMessage } from "../utils/errors.ts";
import { readLastLine } from "../utils/fs.ts";
import { stripControlCharacters } from "../utils/text.ts";
import { HookPipeline, type Interceptors } from "./hook-pipeline.ts";

type CommandHandler = (ctx: ExtensionCommandContext) => Promise<void>;

/** Runs internal code as a Pi command, by sending `/sh` with a random one-time key as its argument. */
export class InternalCommands {
	readonly #pi: ExtensionAPI;
	readonly #pendingHandlers = new Map<string, CommandHandler>();

	constructor(pi: ExtensionAPI) {
		this.#pi = pi;
	}

	run(handler: CommandHandler): void {
		const key = crypto.randomUUID();
		this.#pendingHandlers.set(key, handler);
		// Found by description, because Pi adds a number to a command's name if another extension uses the same name.
		const command = this.#pi.getCommands().find(({ description }) => description === SH_COMMAND_DESCRIPTION);
		this.#pi.sendUserMessage(`/${command?.name} ${key}`, { expandPromptTemplates: true });
	}

	/** Removes and returns the handler whose key is `args`, or undefined if `args` is not a pending key. */
	takeHandler(args: string): CommandHandler | undefined {
		const handler = this.#pendingHandlers.get(args);
		this.#pendingHandlers.delete(args);
		return handler;
	}
}

/** The key that confirms a dropped quote. Pi binds nothing to it. */
export const CONFIRM_QUOTE_KEY = "alt+c";

export type NotificationLevel = "info" | "warning" | "error";

/** Pi's API and context for one session. */
export class Session {
	readonly pi: ExtensionAPI;
	readonly hooks: HookPipeline;
	/** The extension's directory inside Pi's agent directory. */
	readonly dataDirectory: string = join(getAgentDir(), "handoff");
	/** Set at session start, before any command or tool can run. */
	ctx!: ExtensionContext;
	/** False before the session starts and after it shuts down, when `pi` and `ctx` are unbound or throw. */
	isOpen = false;
	/** Receives notifications while the session is not open. */
	fallbackNotifier: ((message: string, level: NotificationLevel) => void) | undefined;

	constructor(pi: ExtensionAPI, interceptors: Interceptors) {
		this.pi = pi;
		this.hooks = new HookPipeline(interceptors);
	}

	open(ctx: ExtensionContext): void {
		this.ctx = ctx;
		this.isOpen = true;
		this.hooks.connect(ctx);
	}

	/**
	 * Returns true if another Pi process has appended to the session file. Pi resumes a session at the file's last entry,
	 * so an entry from this process would move the branch away from the other's turns.
	 */
	hasNewerEntriesOnDisk(): boolean {
		const { sessionManager } = this.ctx;
		const lastEntry = toObject(parseJson(readLastLine(sessionManager.getSessionFile() ?? "")));
		return "parentId" in lastEntry && !sessionManager.getEntry(toStringOrEmpty(lastEntry.id));
	}

	/**
	 * Runs `write`, which appends entries that the user did not ask for. If `hasNewerEntriesOnDisk`, waits for the next
	 * run.
	 */
	writeUnasked(write: () => void): void {
		if (!this.hasNewerEntriesOnDisk()) {
			write();
			return;
		}
		const unsubscribe = this.pi.on("agent_start", () => {
			unsubscribe();
			write();
		});
	}

	/** Shows `text` in the UI, or writes it to stderr if there is no UI. Control characters are removed. */
	notifyUser(text: string, level: NotificationLevel = "info"): void {
		const message = stripControlCharacters(text);
		if (!this.isOpen) this.fallbackNotifier?.(message, level);
		else if (this.ctx.hasUI) this.ctx.ui.notify(message, level);
		else console.error(message);
	}

	/**
	 * Like `notifyUser`, once the running compaction has ended. The terminal then redraws, which erases notifications.
	 */
	notifyAfterCompaction(text: string, level: NotificationLevel = "info"): void {
		const subscriptions = new DisposableStack();
		const notify = (): void => {
			subscriptions.dispose();
			if (this.ctx.mode === "tui") setImmediate(() => this.notifyUser(text, level));
			else this.notifyUser(text, level);
		};
		subscriptions.defer(this.pi.on("session_compact", notify));
		subscriptions.defer(this.pi.on("session_compact_failed", () => subscriptions.dispose()));
	}

	/** Runs `task` and shows any error to the user instead of throwing it. */
	async runAndReportErrors(task: () => Promise<unknown>): Promise<void> {
		try {
			await task();
		} catch (error) {
			this.notifyUser(getErrorMessage(error), "error");
		}
	}
}

/** The settings from the user's `config.json`, cached for one session. */
export class SessionSettings {
	/** The most recently loaded settings, or the defaults if the file is missing or invalid. */
	current: Settings = DEFAULT_SETTINGS;
	readonly #session: Session;
	readonly #path: string;
	/** The file's ctime in milliseconds at the last load, or undefined if it did not exist. */
	#fileSignature: number | undefined;

	constructor(session: Session) {
		this.#session = session;
		this.#path = getSettingsPath(session.dataDirectory);
	}

	/** Reads the file, and throws if it is invalid. Unknown keys are reported once for each version of the file. */
	async load(): Promise<Settings> {
		const hasChanged = this.#hasChanged();
		this.#fileSignature = this.#readFileSignature();
		const { settings, warnings } = await loadSettings(this.#session.dataDirectory).catch((error: unknown) => {
			this.current = DEFAULT_SETTINGS;
			throw error;
		});
		if (hasChanged && warnings.length > 0) this.#session.notifyUser(warnings.join("\n"), "warning");
		this.current = settings;
		return settings;
	}

	/** Reloads the file if it has changed, and reports errors to the user. */
	async refresh(): Promise<void> {
		if (this.#hasChanged()) await this.#session.runAndReportErrors(() => this.load());
	}

	#hasChanged(): boolean {
		return this.#readFileSignature() !== this.#fileSignature;
	}

	#readFileSignature(): number | undefined {
		return existsSync(this.#path) ? statSync(this.#path).ctimeMs : undefined;
	}
}

/**
 * Returns the model `name`, given as `PROVIDER/ID`. Throws if it is unknown or has no credentials. `source` names the
 * setting or flag in the error.
 */
export function findModel(ctx: ExtensionContext, name: string, source: string): Model<Api> {
	const model = ctx.modelRegistry
		.getAll()
		.find(({ provider, id }) => `${provider}/${id}`.toLowerCase() === name.toLowerCase());
	if (!model)
		throw new Error(`${source} "${name}" is not a model that Pi knows. Use a PROVIDER/ID from \`pi --list-models\`.`);
	if (!ctx.modelRegistry.hasConfiguredAuth(model))
		throw new Error(`${source} "${name}" has no credentials. Use /login, or choose another model.`);
	return model;
}

/** Returns the model for the `writerModel` setting `name`. See `findModel`. */
export function findWriterModel(ctx: ExtensionContext, name: string): Model<Api> {
	return findModel(ctx, name, "The setting writerModel");
}
