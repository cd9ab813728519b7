// Detects secrets by their context: next to a name, in a URL, in a known command or call, or in a cookie.

import type { TextRange } from "../../utils/text.ts";
import { findSecretsByNonLatinName, latinNameFinder } from "./assignments.ts";
import { isGeneratedKey, isPlaceholder, isRandom, isSecretInSentence, isSecretValue } from "./classify.ts";
import { combineFinders, type Finder } from "./finders.ts";
import { findGroupRanges, getValueRange, MAX_CLASSIFIED_LENGTH, matchAt, readValue } from "./scan.ts";

const joinAlternatives = (...patterns: RegExp[]): string => `(?:${patterns.map(({ source }) => source).join("|")})`;

/** Programs and their password options. Each option pattern ends where the password begins. */
const PASSWORD_OPTIONS: readonly (readonly [program: RegExp, option: RegExp])[] = [
	[/mysql\w*|mariadb[\w-]*|7za?|unrar|sshpass/, /-p(?=\S)/],
	[/sshpass|mongo(?:sh|dump|restore|export|import)?|(?:docker|podman|az|oc|skopeo|registry) login/, /-p /],
	[/(?:redis|valkey)-cli/, /-a /],
	[/sqlcmd|bcp|mosquitto_\w+|zip|unzip|ipmitool/, /-P ?/],
	[/ssh-keygen/, /-[NP] /],
	[/ldap\w+/, /-w /],
	[/curl|https?|xh/, /(?:-[a-zA-Z]{0,5}u ?|-a |--(?:proxy-)?user[ =])["']?[^\s:]{1,80}:/],
	[/smbclient/, /-U ?[^\s%]{1,80}%/],
	[/lftp/, /-u [^\s,]{1,80},/],
	[/openssl/, /-pass(?:in|out|word)? pass:/],
];
/** Matches the arguments between a program and its option, without crossing into another command. */
const SAME_COMMAND_SOURCE = /(?= )(?:[^\n|;&]|\\\r?\n){0,200}? /.source;
/** Excludes port mappings: in `docker run --name mongo -p 27017:27017`, the option `-p` belongs to Docker. */
const NOT_PORT_MAPPING_SOURCE = /(?![\d.]+:\d)/.source;
const PASSWORD_OPTION_PATTERN = new RegExp(
	`\\b(?:${PASSWORD_OPTIONS.map(([program, option]) => joinAlternatives(program) + SAME_COMMAND_SOURCE + option.source).join("|")})${NOT_PORT_MAPPING_SOURCE}`,
	"y",
);

/** Matches a command up to its positional password argument. */
const POSITIONAL_PASSWORD_PATTERN = new RegExp(
	`\\b${joinAlternatives(
		/(?:htpasswd -\w{0,4}b\w{0,4} \S{1,200}|rabbitmqctl (?:add_user|change_password)) \S{1,80} /,
		/(?:sqlplus|expdp|impdp) \w{1,40}\/(?=\S{1,80}@)/,
		/echo (?:(?:-n )?(?=\S{1,200} ?\|[^\n|]{0,100}(?:sudo -S|-stdin|--with-token))|["']?\w{1,40}:(?=\S{1,200} ?\| ?(?:sudo )?chpasswd))/,
		/(?:IDENTIFIED|identified) (?:(?:WITH|with) \w{1,40} )?(?:BY|by) (?=["'])/,
		/vault (?:login|operator unseal) (?=\S{20})/,
		/net use [^\n]{0,200}? \/user:\S{1,80} (?!\/)/,
		/mc alias set \S{1,80} \S{1,200} \S{1,80} /,
		/ConvertTo-SecureString (?:-String )?/,
	)}`,
	"y",
);

/** Matches a function call up to its password or key argument, as in `auth=("user", `. */
const PASSWORD_ARGUMENT_PATTERN = new RegExp(
	`${joinAlternatives(
		/(?:\bauth ?= ?|Auth|Credentials?|(?<=\.)(?:login|auth|basic))\((?:"[^"\n]{1,80}"|'[^'\n]{1,80}')/,
		/\bgetConnection\([^,\n]{1,200}, ?"[^"\n]{1,80}"/,
		/\bjwt\.(?:sign|verify|encode|decode)\((?:\w{1,40}|\{[^\n}]{0,200}\})/,
	)}, ?(?=["'])`,
	"y",
);

/**
 * Creates a finder for the password after a match of the sticky `prefixPattern`. `keywords` is an alternation of the
 * words that a match can start with.
 */
function createPrefixFinder(prefixPattern: RegExp, keywords: string): Finder<TextRange> {
	return {
		keywords,
		findAt(text, position, ranges) {
			if (!matchAt(prefixPattern, text, position)) return position;
			const value = readValue(text, prefixPattern.lastIndex, /[;|]|\)$/);
			if (value && isSecretValue("password", "setting", value)) ranges.push(getValueRange(text, value));
			return prefixPattern.lastIndex;
		},
	};
}

const COMMAND_FINDERS: readonly Finder<TextRange>[] = [
	createPrefixFinder(
		PASSWORD_OPTION_PATTERN,
		"mysql|mariadb|7z|unrar|ssh|mongo|docker|podman|az |oc |skopeo|registry|redis|valkey|sqlcmd|bcp|mosquitto|zip|unzip|ipmitool|ldap|curl|http|xh |smbclient|lftp|openssl",
	),
	createPrefixFinder(
		POSITIONAL_PASSWORD_PATTERN,
		"htpasswd|rabbitmqctl|sqlplus|expdp|impdp|echo|identified|vault|net use|mc |convertto",
	),
	createPrefixFinder(PASSWORD_ARGUMENT_PATTERN, "auth|credential|login|basic|getconnection|jwt"),
];

/**
 * Creates a finder that passes the one matched group of `pattern` to `selectSecrets`, which returns whether the whole
 * group is a secret, or the ranges of the secrets in it. `pattern` needs the flags `d` and `y`.
 */
function createGroupFinder(
	keywords: string,
	pattern: RegExp,
	selectSecrets: (value: string) => boolean | TextRange[],
): Finder<TextRange> {
	return {
		keywords,
		findAt(text, position, ranges) {
			const range = matchAt(pattern, text, position)?.indices?.slice(1).find(Boolean);
			if (!range) return position;
			const secrets = selectSecrets(text.slice(...range));
			if (secrets === true) ranges.push(range);
			else for (const [start, end] of secrets || []) ranges.push([range[0] + start, range[0] + end]);
			return pattern.lastIndex;
		},
	};
}

const isActualPassword = (password: string): boolean => !isPlaceholder(password) && !/^pass(?:word)?$/i.test(password);

const URL_FINDERS = [
	// `://user:PASSWORD@host`. The password extends to the last `@`, because it may contain an unescaped one.
	createGroupFinder(
		"://",
		/:\/\/[^\s:/@"'`]{0,100}(?:@[\w.-]{1,60})?:(?!\d+[/?"'])([^\s/"'`]{3,200})@(?=[\w[$-])/dy,
		isActualPassword,
	),
	// A password with an unescaped `/`. Web and file URLs are excluded, because their paths may contain an `@`.
	createGroupFinder(
		"://",
		/:\/\/(?<!(?:http|file|ws)s?:\/\/)[\w.-]{1,60}:(?!\d+\/)([^\s@"'`]{3,200}[^\s@"'`/])@(?=[\w.-]+(?:[:/\s]|$))/dy,
		isActualPassword,
	),
	// A token as the user name: `://TOKEN@host`.
	createGroupFinder("://", /:\/\/([\w-]{20,200})(?::|:x-oauth-basic)?@/dy, isRandom),
	// Go's MySQL DSN, Oracle's JDBC URL, and a line of `.pgpass`.
	createGroupFinder("@tcp|@unix", /@(?:tcp|unix)\((?<=:([^\s:]{3,100})@\w{3,4}\()/dy, isActualPassword),
	createGroupFinder(":thin", /:thin:\w{1,40}\/([^\s@]{3,100})@/dy, isActualPassword),
	createGroupFinder(":[56]4|:*:", /:(?:[56]43\d|\*):[\w*-]{1,60}:[\w*-]{1,60}:(\S{3,100})$/dmy, isActualPassword),
];

const isLikelyChosenPassword = (text: string): boolean =>
	/\d/.test(text) && isSecretInSentence("password", { text, start: 0, isQuoted: false, followingText: "" }, "linked");

/** Contexts that often hold other values, so that the value itself must look like a password. */
const AMBIGUOUS_CONTEXT_FINDERS = [
	createGroupFinder(
		"log|cred|sign|account|admin|root",
		/\b(?:(?:[Ll]og ?in|[Cc]red(?:ential)?s?|[Ss]ign in|[Aa]ccount)\b[^\n]{0,40}? [\w.@-]{2,60}(?::| \/ |\/)|(?:admin|root) \/ )([^\s/]{7,60}[^\s/.,])(?![^\s.,])/dy,
		isLikelyChosenPassword,
	),
	createGroupFinder(
		"password",
		/password(?<=(?:^|\s)`?([^\s`]{8,60})`? is (?:the|my|our) (?:\w{1,20} )?password)/dy,
		isLikelyChosenPassword,
	),
	createGroupFinder(
		"-u |-user",
		/-u(?<= -u| --u)(?:ser(?:name)?)? [\w.@-]{1,60} -[pw] ["']?([^\s"':]{6,100})(?![^\s"'])/diy,
		isLikelyChosenPassword,
	),
	createGroupFinder(
		"root|admin|sa[\"']|postgres|user",
		/(?<=["'])(?:root|admin|sa|postgres|user\w{0,4})["'], ?["']([^\s"']{8,100})["']/dy,
		isLikelyChosenPassword,
	),
];

const COOKIE_FINDER = createGroupFinder("cookie", /[Cc]ookie["']?:? ["']?([^\n"']{1,4000})/dy, (cookies) =>
	findGroupRanges(cookies, /=([^\s;]{16,})/dg).filter((range) => isGeneratedKey(cookies.slice(...range), 16)),
);

/**
 * Matches a long value in `NAME=VALUE`, unless the name indicates a public value such as an id or a hash. The NUL never
 * matches. It is there because V8 searches for a leading character class with SIMD, but not for a single character.
 */
const ENV_VARIABLE_PATTERN =
	/[=\0](?=["']?[\w+/-]{24})(?<=\b[A-Z][A-Z\d]{0,30}_[A-Z\d_]{1,50}=)(?<!(?:ID|SHA|HASH|SUM|DIGEST|COMMIT|REV|REF|VERSION|TAG|NAME|HOST|PUB|ADDRESS|BUCKET|PRINT|GPG|SITE|HEAD|BASE)\w{0,50}=)["']?([\w+/-]{24,}={0,2})(?![^\s"'\\])/dg;

function findEnvVariableSecrets(text: string): TextRange[] {
	return findGroupRanges(text, ENV_VARIABLE_PATTERN).filter(([start, end]) => {
		const value = text.slice(start, Math.min(end, start + MAX_CLASSIFIED_LENGTH));
		return /[^\W_]{20}/.test(value) && !isPlaceholder(value) && isGeneratedKey(value, 24);
	});
}

const runFinders = combineFinders([
	latinNameFinder,
	...COMMAND_FINDERS,
	...URL_FINDERS,
	...AMBIGUOUS_CONTEXT_FINDERS,
	COOKIE_FINDER,
]);

/** Returns the ranges of the secrets that their context identifies. The ranges are unsorted and may overlap. */
export function findSecretsByContext(text: string): TextRange[] {
	return runFinders(text).concat(findSecretsByNonLatinName(text), findEnvVariableSecrets(text));
}
