using System;

namespace Semel.Link
{
    /// <summary>Thrown by a handler that has done nothing, and will do nothing.</summary>
    public sealed class Refusal : Exception
    {
        public Refusal(string reason, int status = 422) : base(reason)
        {
            if (status != 400 && status != 403 && status != 404 && status != 422)
                throw new ArgumentException("a refusal's status is 400, 403, 404 or 422");
            Status = status;
        }

        public int Status { get; }
    }
}
