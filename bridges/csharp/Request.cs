using System;

namespace Semel.Link
{
    /// <summary>One command, as its handler sees it. Only its first answer counts.</summary>
    public sealed class Request
    {
        private readonly Bridge bridge;
        private bool isAnswered;

        internal Request(Bridge bridge, JsonObject frame)
        {
            this.bridge = bridge;
            Id = (string)frame["id"];
            Name = (string)frame["name"];
            Args = (JsonObject)frame.Get("args") ?? new JsonObject();
            Actor = (string)frame.Get("actor");
            Key = (string)frame.Get("idempotencyKey");
        }

        public string Name { get; }

        public JsonObject Args { get; }

        public string Actor { get; }

        public string Key { get; }

        internal string Id { get; }

        internal bool IsDeferred { get; private set; }

        /// <summary>Tell listeners what was done, and for whom. A replay does not.</summary>
        public void Audit(JsonObject detail = null)
        {
            var data = new JsonObject();
            foreach (var field in detail ?? new JsonObject())
                data[field.Key] = field.Value;
            data["command"] = Name;
            data["actor"] = Actor;
            bridge.Emit("admin.audit", data);
        }

        /// <summary>Stay in flight after the handler returns, until Reply or Fail.</summary>
        public void Defer() => IsDeferred = true;

        public void Reply(object result = null) => Answer(Replies.Ok(result));

        /// <summary>A Refusal says that nothing was done. Any other leaves that unknown.</summary>
        public void Fail(Exception error)
        {
            var refusal = error as Refusal;
            if (refusal != null)
            {
                Answer(Replies.Refused(refusal.Message, refusal.Status));
                return;
            }
            Answer(Replies.Unknown(error));
            // Its message may hold the host's secrets, so that stays in the host's log.
            bridge.Log($"the handler of {Name} failed: {error}");
        }

        private void Answer(string reply)
        {
            if (isAnswered)
                return;
            isAnswered = true;
            bridge.Answer(this, reply);
        }
    }
}
