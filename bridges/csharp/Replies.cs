using System;

namespace Semel.Link
{
    /// <summary>
    /// A bridge's replies, as JSON without an id. They are stored as text, so that a replay is the
    /// same even if the handler's result has changed since.
    /// </summary>
    internal static class Replies
    {
        private const int ReasonChars = 1000;
        // A replay must fit in a frame too, under the longest id, however that is escaped.
        private const int MostBytes = Protocol.FrameBytes - 12 * Protocol.NameChars - 32;

        public static string Ok(object result)
        {
            try
            {
                var reply = new JsonObject { ["kind"] = "bridge.ok", ["result"] = result };
                return JsonWriter.Write(reply, MostBytes);
            }
            catch (Exception error) // the command has happened all the same
            {
                // A lazy sequence runs the host's code, whose messages may hold its secrets.
                var why = error is FormatException ? error.Message : error.GetType().Name;
                return JsonWriter.Write(
                    new JsonObject { ["kind"] = "bridge.ok", ["resultLost"] = Cut(why) });
            }
        }

        public static string Refused(string reason, int status)
        {
            return Write("bridge.refused", reason, new JsonObject { ["status"] = status });
        }

        public static string Unknown(Exception error)
        {
            var reason = $"the handler threw {error.GetType().Name}, so the outcome is unknown";
            return Write("bridge.unknown", reason, new JsonObject());
        }

        public static string WrongBoot(string aimedAt, string bootId)
        {
            var reason = $"the command is aimed at boot {aimedAt}, and this is {bootId}";
            return Write("bridge.wrongBoot", reason, new JsonObject { ["bootId"] = bootId });
        }

        public static string Busy()
        {
            return Write("bridge.busy", "a command with this key is in flight", new JsonObject());
        }

        public static string Full(string reason) => Write("bridge.full", reason, new JsonObject());

        public static string Replayed(string reply) => WithField(reply, "replayed", true);

        public static string Addressed(string reply, string id) => WithField(reply, "id", id);

        private static string WithField(string reply, string name, object value)
        {
            return "{\"" + name + "\":" + JsonWriter.Write(value) + "," + reply.Substring(1);
        }

        private static string Write(string kind, string reason, JsonObject reply)
        {
            reply["kind"] = kind;
            reply["reason"] = Cut(reason);
            return JsonWriter.Write(reply);
        }

        private static string Cut(string text)
        {
            if (text.Length <= ReasonChars)
                return text;
            var splitsAPair = char.IsLowSurrogate(text[ReasonChars]);
            return text.Substring(0, splitsAPair ? ReasonChars - 1 : ReasonChars);
        }
    }
}
